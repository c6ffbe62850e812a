// What each way of making a communicator checks, reads and starts.
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <filesystem>
#include <fstream>

#include "api/window.h"
#include "life_cycle/helpers.h"

namespace weft::test {
namespace {

ncclComm_t stale_handle() { return reinterpret_cast<ncclComm_t>(1); }

// Each makes one rank.
using Maker = ncclResult_t (*)(ncclComm_t*, ncclUniqueId);
constexpr std::array<Maker, 3> kMakers{
    [](ncclComm_t* comm, ncclUniqueId id) { return ncclCommInitRank(comm, 1, id, 0); },
    [](ncclComm_t* comm, ncclUniqueId id) { return ncclCommInitRankScalable(comm, 1, 0, 1, &id, nullptr); },
    [](ncclComm_t* comm, ncclUniqueId /*id*/) { return ncclCommInitAll(comm, 1, nullptr); }};

TEST(Creation, NamesABadArgumentAndLeavesNoHandle) {
  run_alone([] {
    constexpr int kMost = 1 << 18;
    ncclUniqueId id{};
    ncclComm_t comm = stale_handle();
    const auto expect_refusal = [&](ncclResult_t result, const char* text) {
      EXPECT_ERROR(result, ncclInvalidArgument, text);
      EXPECT_EQ(std::exchange(comm, stale_handle()), nullptr) << text;
    };
    expect_refusal(ncclCommInitRank(&comm, 0, id, 0), "nranks 0 is outside 1 to 262144");
    expect_refusal(ncclCommInitRank(&comm, kMost + 1, id, 0), "nranks 262145 is outside");
    expect_refusal(ncclCommInitRank(&comm, kMost, id, kMost), "rank 262144 is outside 0 to 262143");
    expect_refusal(ncclCommInitRank(&comm, 2, id, -1), "rank -1");
    expect_refusal(ncclCommInitRank(&comm, 2, id, 0), "commId");
    expect_refusal(ncclCommInitRankScalable(&comm, 2, 2, 1, &id, nullptr), "myrank 2");
    expect_refusal(ncclCommInitRankScalable(&comm, 2, 0, 0, &id, nullptr), "nId 0");
    expect_refusal(ncclCommInitRankScalable(&comm, 2, 0, 3, &id, nullptr), "nId 3");
    const std::array devices{-1, 0, -2, 0, -3};
    EXPECT_ERROR(ncclCommInitAll(&comm, 1, devices.data()), ncclInvalidArgument, "devlist[0] is -1");
    EXPECT_ERROR(ncclCommInitAll(&comm, 2, &devices[1]), ncclInvalidArgument, "devlist[1] is -2");
    EXPECT_ERROR(ncclCommInitAll(&comm, 0, nullptr), ncclInvalidArgument, "ndev 0");
    EXPECT_ERROR(ncclCommInitAll(nullptr, 1, nullptr), ncclInvalidArgument, "comm is NULL");
    EXPECT_ERROR(ncclGetUniqueId(nullptr), ncclInvalidArgument, "uniqueId is NULL");
    EXPECT_OK(ncclCommInitAll(&comm, 1, &devices[3]));
    EXPECT_OK(ncclCommDestroy(comm));
    for (const auto end : {ncclCommFinalize, ncclCommDestroy, ncclCommAbort}) EXPECT_OK(end(nullptr));
  });
}

TEST(Creation, ReadsSettingsAfresh) {
  for (const Maker make : kMakers) {
    run_alone([&] {
      ncclComm_t comm = lone_rank();
      EXPECT_OK(ncclCommDestroy(comm));
      ncclUniqueId id = new_id();
      comm = lone_rank();
      EXPECT_OK(ncclCommDestroy(comm));
      setenv("NCCL_NET", "absent", 1);
      EXPECT_ERROR(make(&comm, id), ncclInvalidUsage, "absent");
      EXPECT_EQ(comm, nullptr);
      id = new_id();
      setenv("NCCL_COMM_ID", "nonsense", 1);
      EXPECT_ERROR(ncclGetUniqueId(&id), ncclInvalidArgument, "nonsense");
    });
  }
}

TEST(Creation, GivesTheFailureOfAnEnvPluginAsTheReasonForAllElse) {
  launch({.prepare = [](int rank) { setenv("NCCL_ENV_PLUGIN", rank == 1 ? "absent" : "none", 1); }},
         [](Rank& me) {
           EXPECT_ERROR(ncclCommInitRank(&me.comm, 2, me.share_id(), me.rank), ncclInvalidUsage,
                        "rank 1: env plugin absent");
           if (me.rank == 0) return;
           ncclUniqueId id{};
           EXPECT_ERROR(ncclGetUniqueId(&id), ncclInvalidUsage, "absent");
           for (const Maker make : kMakers) {
             me.comm = stale_handle();
             EXPECT_ERROR(make(&me.comm, id), ncclInvalidUsage);
             EXPECT_THAT(ncclGetLastError(nullptr), testing::StartsWith("env plugin absent"));
             EXPECT_EQ(me.comm, nullptr);
           }
         });
}

TEST(Creation, WithSeveralIdsUsesThemAllUp) {
  alone_with_fakes([] {
    std::array ids{new_id(), new_id()};
    std::array<ncclComm_t, 2> comms{};
    ncclGroupStart();
    for (int rank = 0; rank < 2; ++rank)
      EXPECT_OK(ncclCommInitRankScalable(&comms[rank], 2, rank, 2, ids.data(), nullptr));
    EXPECT_OK(ncclGroupEnd());
    for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));
  });
}

TEST(Creation, InAGroupHasStartedItsNetPluginOnReturn) {
  alone_with_fakes([] {
    const auto create = [] {
      const ncclUniqueId id = new_id();
      std::array<ncclComm_t, 2> comms{};
      ncclGroupStart();
      for (int rank = 0; rank < 2; ++rank) {
        const int before = times_called("net.getProperties");
        EXPECT_OK(ncclCommInitRank(&comms[rank], 2, id, rank));
        EXPECT_GT(times_called("net.getProperties"), before);
      }
      EXPECT_OK(ncclGroupEnd());
      for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));
    };
    EXPECT_TRUE(is_ever_within(900ms, create));
  });
}

TEST(Creation, OfAllRanksTakesTheListedDevicesOrLeavesNothing) {
  const auto body = [] {
    std::array<ncclComm_t, 2> comms{};
    const std::array devices{3, 1, 99};
    for (const int* list : {devices.data(), static_cast<const int*>(nullptr)}) {
      ASSERT_OK(ncclCommInitAll(comms.data(), 2, list));
      for (int rank = 0; rank < 2; ++rank) {
        std::array<int, 3> answers{-2, -2, -2};
        EXPECT_OK(ncclCommCuDevice(comms[rank], &answers[0]));
        EXPECT_OK(ncclCommUserRank(comms[rank], &answers[1]));
        EXPECT_OK(ncclCommCount(comms[rank], &answers[2]));
        EXPECT_THAT(answers, ElementsAre(list != nullptr ? list[rank] : rank, rank, 2));
        EXPECT_OK(ncclCommDestroy(comms[rank]));
      }
    }
    EXPECT_ERROR(ncclCommInitAll(comms.data(), 2, &devices[1]), ncclInvalidArgument, "device 99");
    EXPECT_THAT(comms, testing::Each(nullptr));
  };
  alone_with_fakes(body, Device::emulated);
}

// The sweeps fail each stack once, and so only ever the first rank's creation.
TEST(Creation, OfAllRanksLeavesNoHandleIfALaterOneCannotBegin) {
  alone_with_fakes([] {
    ncclComm_t bystander =
        lone_rank();  // It keeps the control thread, so that every turn makes the same calls.
    for (int64_t call = 0, failures = 0;; ++call) {
      std::array<ncclComm_t, 3> comms{};
      forget_stacks();
      arm(Victim::system_call, Threads::caller, call);
      const ncclResult_t result = ncclCommInitAll(comms.data(), comms.size(), nullptr);
      const bool has_struck = disarm().call != nullptr;
      failures += result != ncclSuccess ? 1 : 0;
      for (ncclComm_t comm : comms) {
        EXPECT_EQ(comm != nullptr, result == ncclSuccess) << "system call " << call;
        EXPECT_OK(ncclCommDestroy(comm));
      }
      if (has_struck) continue;
      EXPECT_GE(failures, 3);
      break;
    }
    EXPECT_OK(ncclCommDestroy(bystander));
  });
}

TEST(Creation, StartsEachPluginAlsoIfItIsTheOnlyOne) {
  for (const bool tunes : {true, false}) {
    const auto body = [&] {
      EXPECT_EQ(times_called("tuner.init"), tunes ? 1 : 0);
      EXPECT_EQ(times_called("profiler.init"), tunes ? 0 : 1);
    };
    alone_with_fakes(body, Device::host, {{tunes ? "NCCL_PROFILER_PLUGIN" : "NCCL_TUNER_PLUGIN", "none"}});
  }
}

TEST(Creation, NeedsANetPluginOnlyIfItIsNamedOrUsed) {
  launch(with_fakes({.settings = {{"NCCL_NET_PLUGIN", "none"}, {"NCCL_DEBUG", "INFO"}}}), [](Rank& me) {
    EXPECT_THAT(output_of([] { EXPECT_OK(ncclCommDestroy(lone_rank())); }),
                Not(HasSubstr("using net plugin")));
    EXPECT_THAT(output_of([&] { EXPECT_OK(ncclCommDestroy(me.connect().comm)); }),
                HasSubstr("using net plugin Socket"));
  });
  for (const Route route : {Route::shared_memory, Route::sockets}) {
    launch({.route = route, .device = Device::host}, [&](Rank& me) {
      hide_library("libnccl-net-socket.so");
      me.comm = me.connect().comm;
      me.meet();
      const ncclResult_t result = weftBarrier(me.comm, nullptr);
      EXPECT_TRUE(route == Route::sockets
                      ? failed(result, ncclInvalidUsage, {"needs a net plugin", "libnccl-net-socket.so"})
                      : succeeded(result));
      me.destroy();
    });
  }
}

TEST(Creation, IsLogged) {
  for (const Device device : {Device::host, Device::emulated}) {
    launch({.ranks = 1, .device = device, .settings = {{"NCCL_DEBUG", "INFO"}}}, [](Rank&) {
      const std::string log = output_of([] { EXPECT_OK(ncclCommDestroy(lone_rank())); });
      EXPECT_THAT(log, AllOf(HasSubstr("NCCL version"), HasSubstr(": rank 0 of 1 on 1 machines\n")));
      EXPECT_EQ(log.find("rank 0 runs on hip device 0") != std::string::npos, on_gpu());
    });
  }
}

TEST(Creation, StartsNoPluginWithoutItsDevice) {
  launch(with_fakes({.ranks = 1, .device = Device::emulated}), [](Rank& me) {
    const int absent = 99;
    EXPECT_ERROR(ncclCommInitAll(&me.comm, 1, &absent), ncclInvalidArgument, "device 99");
    EXPECT_EQ(times_called("net.init"), 0);
  });
}

TEST(Creation, StartsFewThreadsAndKeepsOnlyTheControlThread) {
  for (const bool has_plugins : {false, true}) {
    const Job job{.ranks = 1, .device = Device::host};
    launch(has_plugins ? with_fakes(job) : job, [&](Rank& me) {
      const int64_t started = threads_started();
      const int64_t stacks = Debts::now().threads;
      me.comm = lone_rank();
      EXPECT_EQ(threads_started() - started, has_plugins ? 3 : 2);
      EXPECT_EQ(Debts::now().threads - stacks, 1);
      me.destroy();
    });
  }
}

bool has_thread(const std::string& wanted) {
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    if (std::string name; std::ifstream(thread.path() / "comm") >> name && name == wanted) return true;
  }
  return false;
}

TEST(Creation, OnAGpuStartsAProgressThreadOnlyForAProfilerOrANetwork) {
  for (const bool has_profiler : {false, true}) {
    const Job job{.ranks = 1, .device = Device::emulated};
    run(has_profiler ? with_fakes(job) : job,
        [&](Rank&) { EXPECT_TRUE(eventually([&] { return has_thread("weft-progress") == has_profiler; })); });
  }
}

TEST(Creation, ComparesSettingsAndOnRank0Names) {
  launch({.prepare = [](int rank) { setenv("NCCL_BUFFSIZE", rank == 0 ? "8K" : "4K", 1); }}, [](Rank& me) {
    EXPECT_ERROR(ncclCommInitRank(&me.comm, 2, me.share_id(), me.rank), ncclInvalidUsage, "NCCL_BUFFSIZE");
  });
  launch({}, [](Rank& me) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.commName = me.rank == 0 ? "ours" : "theirs";
    const auto join = [&] {
      EXPECT_OK(ncclCommInitRankConfig(&me.comm, 2, me.share_id(), me.rank, &config));
    };
    EXPECT_EQ(warnings_of(join).empty(), me.rank != 0);
    me.meet();
    me.destroy();
  });
}

TEST(Readiness, OfConnectionsFollowsTheNetworkTimeout) {
  run({.route = Route::mixed, .settings = {{"WEFT_NETWORK_TIMEOUT", "66"}}}, [](Rank& me) {
    std::set<int> idle_seconds;
    for (int descriptor = 0; descriptor < 64; ++descriptor) {
      int seconds = 0;
      socklen_t size = sizeof seconds;
      if (getsockopt(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, &size) == 0)
        idle_seconds.insert(seconds);
    }
    EXPECT_THAT(idle_seconds, testing::Contains(11));
    me.meet();
  });
}

TEST(Readiness, OfLinksFitsTheNetPluginsLargestMessage) {
  run(with_fakes({.route = Route::sockets, .prepare = [](int) { dialogue.largest_net_message = 8192; }}),
      [](Rank& me) { check(me, {.count = 10'000}); });
}

TEST(Readiness, OfTheShortPathNeedsNoAllocation) {
  run({.device = Device::host}, [](Rank& me) {
    EXPECT_OK(weftBarrier(me.comm, nullptr));
    forget_stacks();
    arm(Victim::allocation, Threads::caller, 0);
    const ncclResult_t result = weftBarrier(me.comm, nullptr);
    EXPECT_EQ(disarm().call, nullptr);
    EXPECT_OK(result);
  });
}

TEST(Readiness, OnAGpuExtendsToWindowsPluginsAndSuspending) {
  run(with_fakes({.route = Route::sockets, .device = Device::emulated}), [](Rank& me) {
    const Window window(me, 2);
    const Array mine(me, std::vector{7});
    EXPECT_OK(window.put(mine.data(), 1, 1 - me.rank));
    EXPECT_OK(wait_for(me, 1 - me.rank));
    EXPECT_OK(finish(
        ncclAllReduce(window.data(), window.data(), 2, ncclInt32, ncclSum, me.comm, usual_stream(me)), me));
    EXPECT_THAT(window.read(), ElementsAre(14, 0));
    EXPECT_EQ(dialogue.buffers_are_registered, 1);
    EXPECT_EQ(dialogue.warps * 32, gpu::kGpuThreads);
    EXPECT_OK(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM));
    EXPECT_ERROR(weftBarrier(me.comm, usual_stream(me)), ncclInvalidUsage, "suspended");
    me.meet();
  });
}

}  // namespace
}  // namespace weft::test
