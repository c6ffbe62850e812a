// What `weft status` hears of a communicator at each stage of its life.
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fstream>

#include "comm/report.h"
#include "life_cycle/helpers.h"

namespace weft::test {
namespace {

using comm::RankReport;

std::string own_status_socket() {
  const std::string prefix = fmt::format("@{}{}-", comm::kStatusSocketPrefix, getpid());
  std::ifstream sockets("/proc/net/unix");
  std::string word;
  while (sockets >> word && !word.starts_with(prefix)) continue;
  EXPECT_TRUE(sockets) << "this process has no status socket";
  return word.substr(1);
}

// The ranks of the first processes to answer, of which this one is the very first.
std::vector<RankReport> take_census(int processes = 1) {
  const Fd socket = bootstrap::dial_local(own_status_socket());
  fcntl(socket.get(), F_SETFL, 0);
  const uint64_t question = bootstrap::first_word(bootstrap::random_secret());
  EXPECT_EQ(write(socket.get(), &question, sizeof question), ssize_t{sizeof question});
  std::vector<RankReport> ranks;
  for (comm::ReportFrame frame; processes > 0; --processes) {
    if (recv(socket.get(), &frame, sizeof frame, MSG_WAITALL) != sizeof frame) break;
    std::string bytes(frame.bytes, 0);
    EXPECT_EQ(recv(socket.get(), bytes.data(), bytes.size(), MSG_WAITALL), std::ssize(bytes));
    for (const RankReport& rank : comm::ProcessReport::decode(bytes).ranks) ranks.push_back(rank);
  }
  return ranks;
}

TEST(Census, HasEachRanksDevicePhaseAndLatestCall) {
  for (const Device device : {Device::host, Device::emulated}) {
    run({.device = device}, [](Rank& me) {
      check(me);
      const std::vector<RankReport> ranks = take_census(2);
      EXPECT_EQ(ranks.at(0).collectives.completed, 1U);
      EXPECT_EQ(ranks.at(0).device, me.device);
      EXPECT_EQ(ranks.at(0).phase, RankReport::Phase::ready);
      EXPECT_EQ(ranks.at(1).rank, 1 - me.rank);
      me.meet();
      EXPECT_OK(ncclCommRevoke(me.comm, 0));
      EXPECT_EQ(take_census().at(0).phase, RankReport::Phase::halted);
    });
  }
}

// After a failure the control thread no longer follows the kernels by itself.
TEST(Census, HasTheCallThatAGpuCompletedJustBeforeAFailure) {
  run({.device = Device::emulated, .killed = {1}}, [](Rank& me) {
    for (int call = 0; call < 3; ++call) check(me, {.count = 1});
    me.meet();
    if (me.rank == 1) me.die();
    EXPECT_TRUE(eventually([&] { return state_of(me.comm) != ncclSuccess; }));
    const RankReport own = take_census().at(0);
    EXPECT_EQ(own.phase, RankReport::Phase::failed);
    EXPECT_EQ(own.collectives.completed, 3U);
  });
}

TEST(Census, LeavesOutAnAbortedRankThatAPluginStillHolds) {
  launch(with_fakes({.ranks = 1, .device = Device::host}), [](Rank& me) {
    me.comm = lone_rank();
    std::optional<Stuck> stuck("tuner.init");
    ncclComm_t held = begin_joining();
    stuck->await_caller();
    EXPECT_EQ(take_census().at(1).phase, RankReport::Phase::init);
    end_promptly(held);
    EXPECT_EQ(take_census().size(), 1U);
    stuck.reset();
    me.destroy();
  });
}

}  // namespace
}  // namespace weft::test
