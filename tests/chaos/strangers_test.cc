// Callers that are no part of a job, at its own listeners.
#include <sys/resource.h>

#include <filesystem>
#include <list>

#include "bootstrap/root.h"
#include "chaos/process_tools.h"
#include "chaos/wire.h"
#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

struct Listeners {
  size_t find_own() {
    count = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      const int fd = std::stoi(entry.path().filename());
      int listens = 0;
      socklen_t size = sizeof listens;
      if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) != 0 || listens == 0) continue;
      auto& [address, length] = all.at(count++);
      length = sizeof address;
      EXPECT_EQ(getsockname(fd, reinterpret_cast<sockaddr*>(&address), &length), 0);
    }
    return count;
  }

  std::array<std::pair<sockaddr_storage, socklen_t>, 8> all{};
  size_t count = 0;
};

void pester(const sockaddr_storage& address, socklen_t size, std::list<Wire>& strangers) {
  const auto call = [&]() -> const Wire& {
    return strangers.emplace_back(Wire::to(reinterpret_cast<const sockaddr*>(&address), size));
  };
  const std::string huge_length(64, '\xff');
  for (const std::string& words :
       {std::string("we"), huge_length, Wire::greeting(), Wire::opening({}) + huge_length})
    call().write(words);
  for (int i = 0; i < 200; ++i) call();
  std::vector<Fd> gifts(3);
  for (Fd& gift : gifts) gift = make_shareable_memory("gift", 1);
  const Wire& giver = call();
  for (const char letter : Wire::greeting()) giver.write({&letter, 1}, gifts);
}

TEST(Strangers, AreDroppedAndNeitherHoldUpAJobNorUseUpItsDescriptors) {
  const Shared<Listeners> listeners;
  launch({.ranks = 4}, [&](Rank& me) {
    const bool is_stranger = me.rank == --me.size;
    const rlimit few{160, 160};
    if (me.rank == 0) setrlimit(RLIMIT_NOFILE, &few);
    const ncclUniqueId id = me.share_id();
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    if (me.rank == 0) {
      EXPECT_EQ(ncclCommInitRankConfig(&me.comm, me.size, id, 0, &config), ncclInProgress);
      EXPECT_TRUE(eventually([&] { return listeners->find_own() >= 3; }));  // The root's, and the rank's two.
    }
    me.meet();
    std::list<Wire> strangers;
    for (size_t i = 0; is_stranger && i < listeners->count; ++i)
      pester(listeners->all[i].first, listeners->all[i].second, strangers);
    me.meet();
    if (!is_stranger) {
      EXPECT_OK(me.rank == 0 ? settle(ncclInProgress, me.comm)
                             : ncclCommInitRank(&me.comm, me.size, id, me.rank));
      Operation sum(me, {});
      EXPECT_OK(settle(sum.issue(), me.comm));
      sum.verify();
    }
    for (const Wire& stranger : strangers) stranger.await_end();
    me.meet();
    if (!is_stranger) {
      EXPECT_OK(state_of(me.comm));
    }
    me.destroy();
  });
}

TEST(Strangers, GetNoProofToGuessTheSecretFrom) {
  run_alone([] {
    ncclUniqueId unique;
    ASSERT_OK(ncclGetUniqueId(&unique));
    const bootstrap::JobId id = bootstrap::JobId::decode(unique);
    const Wire stranger = Wire::to(id.root);
    stranger.write(Wire::opening({}));
    EXPECT_EQ(stranger.read(Wire::opening({}).size()).value_or("").substr(Wire::greeting().size()),
              std::string(sizeof id.secret, '\0'));
    EXPECT_TRUE(Wire::to(id.root).shake_hands(Wire::Role::dialer, id.secret));
  });
}

TEST(OtherWireVersion, FailsTheInitOfAllIfItKnowsTheSecret) {
  launch({}, [](Rank& me) {
    const ncclUniqueId unique = me.share_id();
    const bootstrap::JobId id = bootstrap::JobId::decode(unique);
    std::string opening = Wire::opening(id.secret);
    opening[std::strlen("weft")] = 99;
    if (me.rank == 1) return Wire::to(id.root).write(opening);
    EXPECT_ERROR(ncclCommInitRank(&me.comm, me.size, unique, 0), ncclInvalidUsage, "wire version 99");
  });
}

TEST(Strangers, ARankThatWasTakenForOneCallsAgain) {
  run_alone([] {
    const Door root;
    const bootstrap::JobId id{root.address, {1}};
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t comm = nullptr;
    ASSERT_EQ(ncclCommInitRankConfig(&comm, 2, id.encode(), 1, &config), ncclInProgress);
    root.accept().write(Wire::greeting());
    const Wire second = root.accept();
    EXPECT_TRUE(second.shake_hands(Wire::Role::acceptor, id.secret));
    auto join = second.receive();
    EXPECT_TRUE(join && bootstrap::Application::decode(*join).rank == 1);
    EXPECT_OK(ncclCommAbort(comm));
  });
}

}  // namespace
}  // namespace weft::test
