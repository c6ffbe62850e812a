// Abort returns within a second, whatever is stuck, and the rest is released once that returns.
#include <optional>

#include "life_cycle/helpers.h"

namespace weft::test {
namespace {

struct Obstacle {
  const char* call;
  const char* named;
};

std::string name_of(const testing::TestParamInfo<Obstacle>& test) {
  std::string name = test.param.call;
  return name.replace(name.find('.'), 1, "_");
}

class StuckInInit : public testing::TestWithParam<Obstacle> {};

TEST_P(StuckInInit, HoldsUpNeitherANonBlockingInitNorItsAbort) {
  const Obstacle obstacle = GetParam();
  const auto body = [&] {
    const Stuck stuck(obstacle.call);
    ncclComm_t comm = begin_joining();
    stuck.await_caller();
    EXPECT_EQ(state_of(comm), ncclInProgress);
    EXPECT_THAT(end_promptly(comm), HasSubstr(obstacle.named));
    EXPECT_ERROR(ncclCommAbort(comm), ncclInvalidArgument, "destroyed");
  };
  // An id that no rank has brought to its rendezvous stays open.
  const std::string address = free_loopback_address();
  alone_with_fakes(body, obstacle.call[0] == 'd' ? Device::emulated : Device::host,
                   {{"NCCL_COMM_ID", address.c_str()}, {"WEFT_JOB_SECRET", "ours"}});
}

INSTANTIATE_TEST_SUITE_P(Abort, StuckInInit,
                         testing::Values(Obstacle{"net.init", "FakeNet"}, Obstacle{"tuner.init", "FakeTuner"},
                                         Obstacle{"profiler.init", "FakeProfiler"},
                                         Obstacle{"device.prepare", "device"}),
                         name_of);

TEST(Abort, FromAnotherThreadEndsABlockingInitThatIsStuckInAPlugin) {
  launch(with_fakes({.ranks = 1}), [](Rank&) {
    const Stuck stuck("net.init");
    ncclComm_t comm = nullptr;
    std::thread creator(
        [&] { EXPECT_ERROR(ncclCommInitRank(&comm, 2, new_id(), 0), ncclInvalidUsage, "aborted"); });
    stuck.await_caller();
    EXPECT_TRUE(eventually([&] { return std::atomic_ref(comm).load() != nullptr; }));
    end_promptly(std::atomic_ref(comm).load());
    creator.join();
    EXPECT_EQ(comm, nullptr);
  });
}

TEST(Abort, EndsAnInitThatWaitsForOtherRanksAndTellsThem) {
  alone_with_fakes([] {
    const ncclUniqueId id = new_id();
    const int tuners = times_called("tuner.init");
    ncclComm_t first = begin_joining(3, id, 0);
    std::this_thread::sleep_for(100ms);
    EXPECT_EQ(end_promptly(first), "");
    ncclComm_t second = begin_joining(3, id, 1);
    ncclComm_t third = begin_joining(3, id, 2);
    for (ncclComm_t comm : {second, third}) {
      EXPECT_ERROR(settle(ncclInProgress, comm), ncclRemoteError, "rank 0");
      end_promptly(comm);
    }
    EXPECT_EQ(times_called("tuner.init"), tuners);
  });
}

TEST(Abort, OfAPeerShowsInANonBlockingCallOnlyOnceThatHasLetGoOfItsBuffers) {
  for (const bool ever_returns : {true, false}) {
    launch(with_fakes({.ranks = 1, .route = Route::sockets, .device = Device::host}), [&](Rank&) {
      const ncclUniqueId id = new_id();
      const std::array comms{begin_joining(2, id, 0), begin_joining(2, id, 1)};
      for (ncclComm_t comm : comms) ASSERT_OK(settle(ncclInProgress, comm));
      std::optional<Stuck> stuck("net.isend");
      int value = 0;
      EXPECT_EQ(ncclAllReduce(&value, &value, 1, ncclInt32, ncclSum, comms[0], nullptr), ncclInProgress);
      stuck->await_caller();
      end_promptly(comms[1]);
      const auto is_refused = [&] {
        return ncclSend(nullptr, 0, ncclInt8, 1, comms[0], nullptr) == ncclRemoteError;
      };
      EXPECT_TRUE(eventually(is_refused));
      EXPECT_EQ(state_of(comms[0]), ncclInProgress);
      if (ever_returns) stuck.reset();
      const auto wait =
          time_of([&] { EXPECT_ERROR(settle(ncclInProgress, comms[0]), ncclRemoteError, "rank 1"); });
      EXPECT_EQ(wait < 500ms, ever_returns) << wait.count();
      stuck.reset();
      end_promptly(comms[0]);
    });
  }
}

TEST(Abort, BeforeARankHasAskedToJoinFailsTheOthersAtOnce) {
  launch(with_fakes({.ranks = 1, .device = Device::host}), [](Rank& me) {
    const ncclUniqueId id = new_id();
    std::optional<Stuck> stuck("net.init");
    me.comm = begin_joining(2, id, 0);
    stuck->await_caller();
    end_promptly(me.comm);
    stuck.reset();
    EXPECT_ERROR(ncclCommInitRank(&me.comm, 2, id, 1), ncclRemoteError, "rank 0 left before init");
  });
}

TEST(Abort, UnderCommIdLeavesTheNextCommunicatorsRendezvousAlone) {
  const std::string address = free_loopback_address();
  const auto body = [](Rank&) {
    const std::array earlier{begin_joining(2, new_id(), 0), begin_joining(2, new_id(), 1)};
    for (ncclComm_t comm : earlier) ASSERT_OK(settle(ncclInProgress, comm));
    ncclComm_t first = begin_joining(2, new_id(), 0);
    std::this_thread::sleep_for(100ms);
    for (ncclComm_t comm : earlier) end_promptly(comm);
    const std::array later{first, begin_joining(2, new_id(), 1)};
    for (ncclComm_t comm : later) EXPECT_OK(settle(ncclInProgress, comm));
    for (ncclComm_t comm : later) end_promptly(comm);
  };
  launch({.ranks = 1,
          .device = Device::host,
          .settings = {{"NCCL_COMM_ID", address.c_str()}, {"WEFT_JOB_SECRET", "ours"}}},
         body);
}

TEST(Abort, AndDestroyMayComeAtAnyMomentOfAnInit) {
  for (const Device device : {Device::host, Device::emulated}) {
    const auto body = [] {
      for (int moment = 0; moment < 20; ++moment) {
        const ncclUniqueId id = new_id();
        const std::array comms{begin_joining(2, id, 0), begin_joining(2, id, 1)};
        std::this_thread::sleep_for(moment * moment * 20us);
        end_promptly(comms[moment % 2], moment % 4 < 2 ? ncclCommAbort : ncclCommDestroy);
        end_promptly(comms[1 - moment % 2]);
        for (int late = 0; late < 2; ++late) {  // Ends the rendezvous, if it still waits.
          ncclComm_t comm = nullptr;
          if (ncclCommInitRank(&comm, 1, id, 0) == ncclSuccess) end_promptly(comm);
        }
      }
    };
    alone_with_fakes(body, device, {{"NCCL_DEBUG_FILE", "/dev/null"}});
  }
}

TEST(Abort, ReachesAChildThatIsStuckInAPlugin) {
  alone_with_fakes([] {
    ncclComm_t parent = begin_joining();
    ASSERT_OK(settle(ncclInProgress, parent));
    const Stuck stuck("net.init");
    static ncclComm_t child = nullptr;
    ASSERT_EQ(ncclCommSplit(parent, 0, 0, &child, nullptr), ncclInProgress);
    stuck.await_caller();
    end_promptly(parent);
    EXPECT_EQ(child, nullptr);
  });
}

TEST(Abort, DoesNotWaitForAnotherCommunicatorsStuckInit) {
  launch(with_fakes({.ranks = 1}), [](Rank&) {
    ncclComm_t bystander = lone_rank();
    std::optional<Stuck> stuck("net.init");
    ncclComm_t culprit = begin_joining();
    stuck->await_caller();
    EXPECT_THAT(end_promptly(bystander), HasSubstr("FakeNet"));
    stuck.reset();
    EXPECT_OK(settle(ncclInProgress, culprit));
    EXPECT_OK(ncclCommDestroy(culprit));
    EXPECT_TRUE(eventually([] { return open_plugin_objects() == 0; }));
  });
}

TEST(Abort, OfACommunicatorThatIsStuckInACloseLeavesTheNetworkToOthers) {
  launch(with_fakes({.route = Route::sockets}), [](Rank& me) {
    const Member bystander = me.connect();
    const Member culprit = me.connect();
    check(bystander);
    check(culprit);
    me.meet();
    const Stuck stuck("net.closeSend");
    EXPECT_THAT(end_promptly(culprit.comm), HasSubstr("FakeNet"));
    me.comm = me.connect().comm;
    check(me);
    me.destroy();
    end_promptly(bystander.comm);
  });
}

TEST(Abort, DoesNotWaitForAFinalizeAsDestroyDoes) {
  alone_with_fakes([] {
    ncclComm_t comm = lone_rank();
    std::optional<Stuck> stuck("profiler.finalize");
    std::atomic<bool> destroyed = false;
    std::thread destroyer([&] { destroyed = ncclCommDestroy(comm) == ncclSuccess; });
    stuck->await_caller();
    std::this_thread::sleep_for(750ms);
    EXPECT_FALSE(destroyed);
    stuck.reset();
    destroyer.join();
    EXPECT_TRUE(destroyed);

    comm = lone_rank();
    stuck.emplace("tuner.finalize");
    EXPECT_THAT(end_promptly(comm), HasSubstr("FakeTuner"));
  });
}

TEST(Destroy, DoesNotWaitForAStuckInit) {
  alone_with_fakes([] {
    const Stuck stuck("tuner.init");
    ncclComm_t comm = begin_joining();
    stuck.await_caller();
    EXPECT_THAT(end_promptly(comm, ncclCommDestroy), HasSubstr("FakeTuner"));
  });
}

TEST(Init, HasItsDeadlineAlsoWhileTheNetPluginIsStuck) {
  launch(with_fakes({.ranks = 1, .settings = {{"WEFT_INIT_TIMEOUT", "1"}}}), [](Rank&) {
    std::optional<Stuck> stuck("net.init");
    ncclComm_t comm = begin_joining(2, new_id(), 1);
    EXPECT_ERROR(settle(ncclInProgress, comm), ncclTimeout, "rank 1", "net plugin");
    stuck.reset();
    EXPECT_EQ(end_promptly(comm), "");
    EXPECT_EQ(open_plugin_objects(), 0);
  });
}

}  // namespace
}  // namespace weft::test
