// What a job meets from outside: other people's plugins, stray callers, and programs with awkward habits.
#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>
#include <weft.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "api/window.h"
#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

const char* awkward_net() {
  static const auto path = std::filesystem::read_symlink("/proc/self/exe").replace_filename(AWKWARD_NET);
  return path.c_str();
}

TEST(OtherNetPlugin, MayDeferRequestsBlockInAcceptAndOmitSizes) {
  run({.ranks = 3,
       .route = Route::sockets,
       .settings = {{"NCCL_NET_PLUGIN", awkward_net()}, {"NCCL_NET", "awkward"}}},
      [](Rank& me) {
        check_every_collective(me, {1, 300'000});
      });
}

TEST(OtherNetPlugin, CarriesPutsAndIsClosedByASuspend) {
  run({.route = Route::sockets, .settings = {{"NCCL_NET_PLUGIN", awkward_net()}, {"NCCL_NET", "awkward"}}},
      [](Rank& me) {
        constexpr size_t kCount = 200'000;
        const Window window(me, kCount);
        const Array values(me, ascending(kCount, 1));
        check(me);
        ASSERT_OK(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM));
        ASSERT_OK(ncclCommResume(me.comm));
        check(me);
        if (me.rank == 0) {
          EXPECT_OK(window.put(values.data(), kCount, 1));
          return;
        }
        ASSERT_OK(wait_for(me, 0));
        EXPECT_TRUE(window.read() == values.read());
      });
}

TEST(OtherNetPlugin, ThatNeverClosesIsNamedAndLeftBehind) {
  run({.route = Route::sockets,
       .settings = {{"NCCL_NET_PLUGIN", awkward_net()}, {"AWKWARD_NEVER_CLOSES", "1"}}},
      [](Rank& me) {
        check(me);
        testing::internal::CaptureStderr();
        me.abort();
        EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("Awkward is stuck"));
      });
}

TEST(OtherNetPlugin, ThatOneRankLacksFailsInitOnAll) {
  launch({.ranks = 3,
          .prepare = [](int rank) { setenv("NCCL_NET_PLUGIN", rank == 1 ? "absent" : awkward_net(), 1); }},
         [](Rank& me) {
           EXPECT_ERROR(ncclCommInitRank(&me.comm, me.size, me.share_id(), me.rank), ncclInvalidUsage,
                        "rank 1", "absent");
         });
}

TEST(Settings, ThatShapeMessagesMustAgree) {
  for (const char* name : {"NCCL_BUFFSIZE", "WEFT_DETERMINISTIC"}) {
    const auto set_on_rank_1 = [&](int rank) {
      if (rank == 1) setenv(name, name[0] == 'N' ? "8K" : "1", 1);
    };
    launch({.prepare = set_on_rank_1}, [&](Rank& me) {
      EXPECT_ERROR(ncclCommInitRank(&me.comm, me.size, me.share_id(), me.rank), ncclInvalidUsage, name);
    });
  }
}

int call_and_say(const std::string& loopback_address, const std::string& words) {
  const auto port = static_cast<uint16_t>(std::stoi(loopback_address.substr(loopback_address.find(':') + 1)));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  int caller = -1;
  EXPECT_TRUE(eventually([&] {
    if (caller >= 0) close(caller);
    caller = socket(AF_INET, SOCK_STREAM, 0);
    return connect(caller, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  }));
  EXPECT_EQ(send(caller, words.data(), words.size(), MSG_NOSIGNAL), words.size());
  return caller;
}

TEST(StrayCallers, AtTheRendezvousDoNotKeepRanksOut) {
  const std::string address = free_loopback_address();
  launch({.settings = {{"NCCL_COMM_ID", address.c_str()}, {"WEFT_JOB_SECRET", "ours"}}}, [&](Rank& me) {
    const std::string greeting = std::string("weft\1\0\0\0", 8) + std::string(32, 'n');
    std::vector<int> strays;
    for (const std::string& words :
         {std::string(), std::string("we"), std::string(100, '\xff'), greeting + std::string(100, '\xff')}) {
      if (me.rank == 1) strays.push_back(call_and_say(address, words));
    }
    ncclUniqueId id;
    ASSERT_OK(ncclGetUniqueId(&id));
    ASSERT_OK(ncclCommInitRank(&me.comm, me.size, id, me.rank));
    check(me);
    me.destroy();
    for (const int stray : strays) close(stray);
  });
}

TEST(OnHostExitingRank, CanStillUseTheLibraryInItsExitHandlers) {
  launch({}, [](Rank& me) {
    static Member member;
    static const auto use = [] {
      check_group({{member, {}}, {member, {.kind = Kind::all_gather}}});
      EXPECT_ERROR(ncclCommCount(member.comm, nullptr), ncclInvalidArgument, "count");
    };
    member = me.connect();
    use();
    std::atexit([] {
      float value = 1;
      ncclGroupStart();
      ncclAllReduce(&value, &value, 1, ncclFloat32, ncclSum, member.comm, nullptr);
      const bool summed = ncclGroupEnd() == ncclSuccess && value == 2;
      const bool refused =
          ncclCommCount(nullptr, nullptr) != ncclSuccess && *ncclGetLastError(nullptr) != '\0';
      if (!summed || !refused || ncclCommDestroy(member.comm) != ncclSuccess) _exit(1);
    });
  });
}

TEST(FirstUse, ByRanksThatLeaveAtOnceLosesNothing) {
  launch({.ranks = 8}, [](Rank& me) {
    for (int cycle = 0; cycle < 20; ++cycle) {
      me.comm = me.connect().comm;
      const int peer = (me.rank + (me.rank % 2 == 1 ? 5 : 3)) % 8;  // No neighbour on the control overlay.
      check(me, {.kind = me.rank % 2 == 1 ? Kind::send : Kind::recv, .count = 3, .root = peer});
      me.destroy();
    }
  });
}

TEST(Disagreement, IsFoundBehindALongQueueOfCalls) {
  run({}, [](Rank& me) {
    const Array<char> value(me, {0});
    const Stream stream;
    ncclGroupStart();
    for (int i = 0; i < (me.rank == 0 ? 100 : 1); ++i)
      ncclBcast(value.data(), 1, ncclChar, 1 - me.rank, me.comm, stream.get());
    const ncclResult_t issued = ncclGroupEnd();
    EXPECT_ERROR(issued == ncclSuccess ? stream.wait(me) : issued, ncclInvalidUsage, "root");
    me.abort();
  });
}

TEST(OnHostAbort, EndsAGroupThatWaitsForABusyStream) {
  run({.ranks = 1}, [](Rank& me) {
    std::atomic_flag released;
    weftStream_t stream = nullptr;
    ASSERT_OK(weftStreamCreate(&stream));
    ASSERT_OK(weftStreamAddCallback(
        stream, [](ncclResult_t, void* flag) { static_cast<std::atomic_flag*>(flag)->wait(false); },
        &released));
    ncclGroupStart();
    EXPECT_OK(weftBarrier(me.comm, stream));
    EXPECT_OK(weftBarrier(me.comm, nullptr));
    std::thread aborter([&] {
      std::this_thread::sleep_for(100ms);
      me.abort();
    });
    EXPECT_ERROR(ncclGroupEnd(), ncclInvalidUsage, "aborted");
    aborter.join();
    released.test_and_set();
    released.notify_one();
    EXPECT_OK(weftStreamDestroy(stream));
  });
}

TEST(ExitingRank, HasLeftRatherThanDied) {
  for (const Route route : {Route::shared_memory, Route::sockets}) {
    launch({.ranks = 3, .route = route}, [](Rank& me) {
      me.comm = me.connect().comm;
      if (me.rank != 2) std::this_thread::sleep_for(300ms);
      check(me, {.kind = Kind::broadcast, .count = 5, .root = 2});
      if (me.rank == 2) return;  // Its process ends with the communicator alive.
      me.meet();
      EXPECT_ERROR(Operation(me, {}).issue(), ncclRemoteError, "rank 2", "exited");
      me.destroy();
    });
  }
}

}  // namespace
}  // namespace weft::test
