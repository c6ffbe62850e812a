// The order in which a communicator calls its plugins and its device, and what is left when it has gone.
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include "life_cycle/helpers.h"

namespace weft::test {
namespace {

constexpr std::array kEndings{ncclCommDestroy, ncclCommAbort};

TEST(Order, PluginsStartBeforeTheFirstCallAndEndBeforeTheirLibraries) {
  for (const auto end : kEndings) {
    launch(with_fakes({.route = Route::sockets, .device = Device::host}), [&](Rank& me) {
      me.comm = me.connect().comm;
      EXPECT_THAT(take_calls(),
                  ElementsAre("net.init", "net.devices", "net.getProperties", "profiler.init", "tuner.init"));
      me.meet();
      check(me);
      EXPECT_THAT(take_calls({"net.listen", "net.closeListen"}),
                  ElementsAre("net.listen", "net.closeListen"));
      me.meet();
      EXPECT_OK(end(me.comm));
      EXPECT_THAT(take_calls(), ElementsAre("tuner.finalize", "net.deregMr", "net.closeSend", "net.closeRecv",
                                            "net.finalize", "net.dlclose", "profiler.finalize",
                                            "profiler.dlclose", "tuner.dlclose"));
    });
  }
}

TEST(Order, ADeviceIsReadyBeforeTheNetStartsAndItsMemoryOutlastsItsKernels) {
  launch(with_fakes({.device = Device::emulated}), [&](Rank& me) {
    me.comm = me.connect().comm;
    std::vector<std::string> calls = take_calls({"device.prepare", "device.set_device", "device.allocate",
                                                 "net.init", "tuner.init", "profiler.init"});
    calls.resize(6);  // The progress thread sets its device too, in its own time.
    EXPECT_THAT(calls, ElementsAre("device.prepare", "device.set_device", "net.init", "profiler.init",
                                   "tuner.init", "device.allocate"));
    check(me);
    EXPECT_THAT(take_calls({"tuner", "device.launch", "device.release"}),
                ElementsAre("tuner.getCollInfo", "device.launch"));
    me.meet();
    me.destroy();
    EXPECT_TRUE(eventually([] { return times_called("device.release") == times_called("device.allocate"); }));
    EXPECT_EQ(open_plugin_objects(), 0);
  });
}

TEST(Order, AFailedInitEndsOnlyWhatHadStarted) {
  launch(with_fakes({.ranks = 1, .device = Device::host}), [&](Rank& me) {
    const Failing failing("tuner.init");
    EXPECT_ERROR(ncclCommInitRank(&me.comm, 1, new_id(), 0), ncclSystemError, "FakeTuner", "init");
    EXPECT_EQ(me.comm, nullptr);
    EXPECT_THAT(take_calls({"net.init", "net.finalize", "tuner", "profiler"}),
                ElementsAre("net.init", "profiler.init", "tuner.init", "net.finalize", "profiler.finalize",
                            "profiler.dlclose", "tuner.dlclose"));
  });
}

TEST(Teardown, ReportsEachCallThatFailsAndGoesOn) {
  launch(with_fakes({.route = Route::sockets}), [&](Rank& me) {
    expect_no_leak_in([&] {
      me.comm = me.connect().comm;
      check(me);
      me.meet();
      const Failing failing[] = {Failing("tuner.finalize"), Failing("net.deregMr"),
                                 Failing("net.closeSend"),  Failing("net.closeRecv"),
                                 Failing("net.finalize"),   Failing("profiler.finalize")};
      EXPECT_THAT(
          end_promptly(me.comm, kEndings[me.rank]),
          AllOf(HasSubstr("FakeTuner: finalize"), HasSubstr("deregMr"), HasSubstr("closeSend"),
                HasSubstr("closeRecv"), HasSubstr("FakeNet: finalize"), HasSubstr("FakeProfiler: finalize")));
    });
  });
}

TEST(Teardown, TakesCommunicatorsInAnyOrderOnEachRank) {
  for (const Device device : {Device::host, Device::emulated}) {
    launch(with_fakes({.ranks = 3, .route = Route::mixed, .device = device}), [&](Rank& me) {
      std::array members{me.connect(), me.connect(), Member(me)};
      ASSERT_OK(ncclCommSplit(members[0].comm, 0, me.rank, &members[2].comm, nullptr));
      for (const Member& member : members) check(member);
      for (int turn = 0; turn < 3; ++turn) {
        EXPECT_OK(ncclCommDestroy(members[(me.rank + turn) % 3].comm));
        me.meet();
      }
      EXPECT_EQ(open_plugin_objects(), 0);
    });
  }
}

TEST(ForkedChild, CanExitInAnyWayWithoutHarmingItsParent) {
  for (const Route route : {Route::shared_memory, Route::sockets}) {
    run(with_fakes({.route = route, .device = Device::host}), [](Rank& me) {
      check(me);
      for (const int status : {0, 3}) {
        const pid_t child = fork();
        if (child == 0) std::exit(ncclCommAbort(me.comm) == ncclInvalidArgument ? status : 9);
        int ending = -1;
        ASSERT_EQ(waitpid(child, &ending, 0), child);
        EXPECT_EQ(ending, W_EXITCODE(status, 0));
        check(me);
      }
      EXPECT_OK(state_of(me.comm));
      me.meet();
    });
  }
}

// The C library keeps arenas and the stacks of ended threads, so the mappings are counted once it has those.
void expect_cycles_to_leave_nothing(Job job, int cycles) {
  job.prepare = [](int) { mallopt(M_ARENA_MAX, 1); };
  launch(job, [&](Rank& me) {
    const auto cycle = [&](int number) {
      me.comm = me.connect().comm;
      check(me, {.count = 2});
      EXPECT_OK(kEndings[on_gpu() ? 0 : number % 2](me.comm));
    };
    std::array<std::jthread, 8> stacks;
    for (std::jthread& thread : stacks) thread = std::jthread([] { std::this_thread::sleep_for(20ms); });
    stacks = {};
    cycle(0);
    me.meet();
    std::this_thread::sleep_for(100ms);
    const Resources before = Resources::held();
    const Debts debts = Debts::now();
    const size_t mappings = mapping_count();
    const auto time = time_of([&] {
      for (int number = 0; number < cycles; ++number) cycle(number);
    });
    me.meet();
    EXPECT_TRUE(eventually([&] { return Resources::held().within(before) && Debts::now().within(debts); }))
        << Resources::held() << " and " << Debts::now() << ", up from " << before << " and " << debts;
    std::printf("%d cycles took %.2f ms each; there were %zu mappings, and are %zu\n", cycles,
                static_cast<double>(time.count()) / cycles, mappings, mapping_count());
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    EXPECT_LE(mapping_count(), mappings);
#endif
  });
}

TEST(Cycles, LeaveDescriptorsThreadsMappingsAndHeapAsTheyWere) {
  const int cycles = std::getenv("TEST_SWEEP") != nullptr ? 1000 : 10;
  expect_cycles_to_leave_nothing({}, cycles);
  expect_cycles_to_leave_nothing({.route = Route::sockets}, cycles);
  expect_cycles_to_leave_nothing({.device = Device::emulated}, cycles);
}

}  // namespace
}  // namespace weft::test
