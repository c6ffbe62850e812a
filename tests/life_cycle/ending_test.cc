// The states that a communicator goes through, what each way of ending it waits for, and what its peers see.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "comm/communicator.h"
#include "life_cycle/helpers.h"

namespace weft::test {
namespace {

constexpr std::array kDevices{Device::host, Device::emulated};
constexpr auto kMoment = 60ms;

ncclResult_t barrier(const Member& member, const Stream& stream) {
  return weftBarrier(member.comm, stream.get());
}

void join_without_blocking(Rank& me) {
  me.comm = begin_joining(me.size, me.share_id(), me.rank);
  ASSERT_OK(settle(ncclInProgress, me.comm));
}

// Links the ranks, so that a later call is not held up on its way to a GPU.
void warm_up(Rank& me, const Stream& stream) {
  EXPECT_OK(settle(barrier(me, stream), me.comm));
  EXPECT_OK(stream.wait(me));
  me.meet();
}

TEST(State, DuringInitRefusesAllButPollingAndEnding) {
  for (const Device device : kDevices) {
    launch({.device = device}, [](Rank& me) {
      const ncclUniqueId id = me.share_id();
      if (me.rank == 1) me.meet();
      me.comm = begin_joining(2, id, me.rank);
      if (me.rank == 0) {
        int answer = 0;
        EXPECT_EQ(state_of(me.comm), ncclInProgress);
        EXPECT_ERROR(ncclCommCount(me.comm, &answer), ncclInvalidArgument, "still in init");
        EXPECT_ERROR(ncclCommFinalize(me.comm), ncclInvalidArgument, "still in init");
        me.meet();
      }
      EXPECT_OK(settle(ncclInProgress, me.comm));
      int number = -2;
      EXPECT_OK(ncclCommCuDevice(me.comm, &number));
      EXPECT_EQ(number, me.device);
      me.meet();
      me.destroy();
    });
  }
}

TEST(State, OfANonBlockingCommunicatorFollowsItsOwnStreamAndAfterFinalizeAnyOther) {
  for (const Device device : kDevices) {
    launch({.device = device}, [](Rank& me) {
      join_without_blocking(me);
      const Stream stream;
      warm_up(me, stream);
      if (!on_gpu()) {
        if (me.rank == 1) me.meet();
        EXPECT_EQ(weftBarrier(me.comm, nullptr), ncclInProgress);
        if (me.rank == 0) {
          EXPECT_EQ(state_of(me.comm), ncclInProgress);
          me.meet();
        }
        EXPECT_OK(settle(ncclInProgress, me.comm));
      }
      if (me.rank == 1) me.meet();
      EXPECT_OK(settle(barrier(me, stream), me.comm));
      EXPECT_OK(state_of(me.comm));
      const ncclResult_t finalized = ncclCommFinalize(me.comm);
      if (me.rank == 0) {
        EXPECT_EQ(finalized, ncclInProgress);
        me.meet();
      }
      EXPECT_OK(settle(finalized, me.comm));
      EXPECT_ERROR(barrier(me, stream), ncclInvalidUsage, "finalized");
      EXPECT_ERROR(ncclCommFinalize(me.comm), ncclInvalidArgument, "already been finalized");
      EXPECT_ERROR(ncclCommRevoke(me.comm, 0), ncclInvalidArgument, "already been finalized");
      me.destroy();
    });
  }
}

TEST(Ending, ByFinalizeOrDestroyWaitsForQueuedCallsAndNoLonger) {
  for (const Device device : kDevices) {
    launch({.device = device}, [](Rank& me) {
      const Stream stream;
      for (const auto end : {ncclCommFinalize, ncclCommDestroy}) {
        me.comm = me.connect().comm;
        warm_up(me, stream);
        if (me.rank == 1) std::this_thread::sleep_for(kMoment);
        EXPECT_OK(barrier(me, stream));
        EXPECT_LT(time_of([&] { EXPECT_OK(end(me.comm)); }), 950ms);
        EXPECT_OK(stream.wait());
        me.meet();
        if (end == ncclCommFinalize) me.destroy();
      }
    });
  }
}

TEST(Ending, IsNamedToAPeerThatNeedsMore) {
  struct Way {
    void (*leave)(ncclComm_t);
    const char* told;
  };
  constexpr Way kWays[] = {
      {[](ncclComm_t comm) { ncclCommDestroy(comm); }, "destroyed its communicator without"},
      {[](ncclComm_t comm) { ncclCommAbort(comm); }, "aborted its communicator without"},
      {[](ncclComm_t comm) { ncclCommRevoke(comm, 0); }, "revoked its communicator without"},
      {[](ncclComm_t /*comm*/) {}, "exited without"}};
  for (const Device device : kDevices) {
    launch({.device = device}, [&](Rank& me) {
      const Stream stream;
      for (const Way& way : kWays) {
        me.comm = me.connect().comm;
        warm_up(me, stream);
        if (me.rank == 1) {
          way.leave(me.comm);
          continue;
        }
        barrier(me, stream);
        EXPECT_ERROR(ncclCommFinalize(me.comm), ncclRemoteError, "rank 1", way.told, "collective 1");
        EXPECT_ERROR(state_of(me.comm), ncclRemoteError, way.told);
        EXPECT_ERROR(barrier(me, stream), ncclRemoteError, way.told);
        stream.wait();
        me.destroy();
      }
    });
  }
}

// Runs `body` as rank 1 of 2 in a process that it may end, and returns that process.
pid_t fork_peer(const std::function<void(ncclComm_t)>& body, ncclComm_t& own) {
  auto& id = shared_with_children<ncclUniqueId>();
  auto& has_id = shared_with_children<std::atomic<bool>>();
  const pid_t peer = fork();
  if (peer != 0) {
    id = new_id();
    has_id = true;
  }
  eventually([&] { return has_id.load(); });
  EXPECT_OK(ncclCommInitRank(&own, 2, id, peer == 0 ? 1 : 0));
  if (peer == 0) body(own);
  return peer;
}

TEST(Ending, ByAnExitWithAFailureIsADeath) {
  launch({.ranks = 1, .device = Device::host}, [](Rank& me) {
    const pid_t peer = fork_peer([](ncclComm_t) { std::exit(3); }, me.comm);
    EXPECT_ERROR(weftBarrier(me.comm, nullptr), ncclRemoteError, "rank 1", "died");
    waitpid(peer, nullptr, 0);
    me.destroy();
  });
}

TEST(Ending, WithAKernelUnderWayFailsEvenAnIdlePeer) {
  for (const bool revokes : {false, true}) {
    run({.device = Device::emulated}, [&](Rank& me) {
      const Stream stream;
      warm_up(me, stream);
      if (me.rank == 0) {
        EXPECT_OK(barrier(me, stream));
        revokes ? static_cast<void>(ncclCommRevoke(me.comm, 0)) : me.abort();
        EXPECT_OK(stream.wait());
      } else {
        EXPECT_TRUE(eventually([&] { return state_of(me.comm) != ncclSuccess; }));
        EXPECT_ERROR(state_of(me.comm), ncclRemoteError, "rank 0", "in the middle of a call");
      }
      me.meet();
    });
  }
}

TEST(Ending, ByAbortBetweenCallsFailsNoIdlePeer) {
  run({.device = Device::host}, [](Rank& me) {
    check(me);
    if (me.rank == 1) me.abort();
    me.meet();
    if (me.rank == 1) return;
    std::this_thread::sleep_for(kMoment);
    EXPECT_OK(state_of(me.comm));
  });
}

TEST(Ending, ByRevokeEndsCallsAndLeavesAHandleThatSaysSo) {
  run({.device = Device::host}, [](Rank& me) {
    const Stream stream;
    if (me.rank == 0) {
      EXPECT_OK(barrier(me, stream));
      EXPECT_OK(ncclCommRevoke(me.comm, 0));
      EXPECT_ERROR(stream.wait(), ncclInvalidUsage, "rank 0", "was revoked");
      EXPECT_OK(state_of(me.comm));
      EXPECT_ERROR(barrier(me, stream), ncclInvalidUsage, "has been revoked");
      EXPECT_ERROR(ncclCommFinalize(me.comm), ncclInvalidArgument, "revoked");
      EXPECT_ERROR(ncclCommRevoke(me.comm, 0), ncclInvalidArgument, "already been revoked");
    }
    me.meet();
  });
}

TEST(Ending, ByAShrinkThatAbortsCanStillBeFinalized) {
  for (const Device device : kDevices) {
    run({.device = device}, [](Rank& me) {
      const Stream stream;
      if (me.rank == 0) {
        int excluded = 1;
        ncclComm_t child = nullptr;
        EXPECT_OK(ncclCommShrink(me.comm, &excluded, 1, &child, nullptr, NCCL_SHRINK_ABORT));
        EXPECT_ERROR(barrier(me, stream), ncclInvalidUsage, "stopped by a shrink");
        EXPECT_OK(ncclCommFinalize(me.comm));
        EXPECT_OK(ncclCommDestroy(child));
      }
      me.meet();
    });
  }
}

TEST(Ending, AParentEndsOrAwaitsTheChildThatItIsMaking) {
  enum class Way { abort, revoke, destroy };
  launch(with_fakes({.device = Device::host}), [](Rank& me) {
    for (const Way way : {Way::destroy, Way::abort, Way::revoke}) {
      join_without_blocking(me);
      ncclComm_t child = nullptr;
      if (me.rank == 1 && way == Way::destroy) std::this_thread::sleep_for(kMoment);
      if (me.rank == 0 || way == Way::destroy) {
        EXPECT_EQ(ncclCommSplit(me.comm, 0, 0, &child, nullptr), ncclInProgress);
      }
      if (me.rank == 0 && way == Way::revoke) {
        EXPECT_EQ(state_of(me.comm), ncclInProgress);
        EXPECT_ERROR(settle(ncclCommRevoke(me.comm, 0), me.comm), ncclInvalidUsage, "revoked");
      }
      if (me.rank == 1 && way != Way::destroy) me.meet();
      EXPECT_EQ(end_promptly(me.comm, way == Way::abort ? ncclCommAbort : ncclCommDestroy), "");
      if (me.rank == 0 && way != Way::destroy) me.meet();
      EXPECT_EQ(child != nullptr, way == Way::destroy);
      EXPECT_OK(ncclCommDestroy(child));
    }
  });
}

// Some lose a finished send if they are closed first.
TEST(Ending, OverAnotherNetPluginWaitsUntilThePeerHasReceived) {
  auto& receiving = shared_with_children<std::atomic<bool>>();
  for (const Device device : kDevices) {
    launch(with_fakes({.route = Route::sockets, .device = device}), [&](Rank& me) {
      const Call transfer{.kind = me.rank == 1 ? Kind::send : Kind::recv, .count = 1, .root = 1 - me.rank};
      me.comm = me.connect().comm;
      check(me, transfer);
      receiving = false;
      me.meet();
      if (me.rank == 0) {
        std::this_thread::sleep_for(kMoment);
        receiving = true;
      }
      check(me, transfer);
      if (me.rank == 1) {
        EXPECT_LT(time_of([&] { me.destroy(); }), 950ms);
        EXPECT_TRUE(receiving);
      }
      me.meet();
      me.destroy();
    });
  }
}

TEST(Ending, ByAnExitOverAnotherNetPluginWaitsLikewise) {
  launch(with_fakes({.ranks = 1, .route = Route::sockets, .device = Device::host}), [](Rank& me) {
    const auto send_and_exit = [](ncclComm_t comm) {
      for (int i = 0; i < 2; ++i) check({comm, 1, 2}, {.kind = Kind::send, .count = 1});
      std::exit(0);
    };
    const pid_t peer = fork_peer(send_and_exit, me.comm);
    for (int i = 0; i < 2; ++i) {
      std::this_thread::sleep_for(i * kMoment);
      EXPECT_EQ(waitpid(peer, nullptr, WNOHANG), 0);
      check({me.comm, 0, 2}, {.kind = Kind::recv, .count = 1, .root = 1});
    }
    waitpid(peer, nullptr, 0);
    me.destroy();
  });
}

TEST(Ending, ByAbortHasFreedEverythingUnlessAnotherCallerIsHeldUp) {
  launch(with_fakes({.device = Device::host}), [](Rank& me) {
    for (const bool for_long : {false, true}) {
      me.comm = me.connect().comm;
      if (me.rank == 0) {
        std::optional<Stuck> stuck("tuner.getCollInfo");
        std::thread caller([&] { EXPECT_TRUE(failed(Operation(me, {}).issue())); });
        stuck->await_caller();
        std::thread rescuer([&] {
          std::this_thread::sleep_for(20ms);
          if (!for_long) stuck.reset();
        });
        const auto naps = [] {
          rusage usage{};
          getrusage(RUSAGE_THREAD, &usage);
          return usage.ru_nvcsw;
        };
        const auto naps_before = naps();
        const auto time = time_of([&] { EXPECT_OK(ncclCommAbort(me.comm)); });
        EXPECT_TRUE(!for_long || naps() > naps_before + 5) << "it spins";
        EXPECT_TRUE(for_long ? time >= 300ms : open_plugin_objects() == 0 || time >= 300ms);
        EXPECT_ERROR(ncclCommAbort(me.comm), ncclInvalidArgument, "destroyed");
        rescuer.join();
        stuck.reset();
        caller.join();
        EXPECT_EQ(open_plugin_objects(), 0);
      }
      me.meet();
      if (me.rank == 1) me.destroy();
    }
    EXPECT_TRUE(is_ever_within(290ms, [] { ncclCommAbort(lone_rank()); }));
  });
}

TEST(Ending, OnTheCommunicatorsOwnStreamDoesNotWaitForItself) {
  launch(with_fakes({.route = Route::sockets, .device = Device::host}), [](Rank& me) {
    const int64_t threads = Debts::now().threads;
    join_without_blocking(me);
    if (me.rank == 0) {
      std::optional<Stuck> stuck("net.isend");
      Operation operation(me, {});
      EXPECT_EQ(operation.issue(), ncclInProgress);
      me.meet();
      stuck->await_caller();
      me.abort();
      EXPECT_EQ(warnings_of([&] {
                  stuck.reset();
                  EXPECT_TRUE(eventually([] { return open_plugin_objects() == 0; }));
                }),
                "");
      EXPECT_TRUE(eventually([&] { return Debts::now().threads <= threads; }));
    } else {
      me.meet();
      Operation operation(me, {});
      settle(operation.issue(), me.comm);
      me.abort();
    }
  });
}

TEST(Ending, OfAParentInAGroupFailsItsSplit) {
  run_alone([] {
    ncclComm_t parent = lone_rank();
    ncclComm_t child = nullptr;
    ncclGroupStart();
    EXPECT_OK(ncclCommSplit(parent, 0, 0, &child, nullptr));
    std::thread([&] { EXPECT_OK(ncclCommAbort(parent)); }).join();
    EXPECT_ERROR(ncclGroupEnd(), ncclInvalidUsage, "aborted");
    EXPECT_EQ(child, nullptr);
  });
}

// A shrink needs no sound parent, so the parent's failure alone would not end it.
TEST(Ending, ByRevokeEndsAShrinkThatWaitsForOthers) {
  launch({.ranks = 3, .device = Device::host}, [](Rank& me) {
    join_without_blocking(me);
    if (me.rank == 0) {
      int excluded = 2;
      ncclComm_t child = nullptr;
      EXPECT_EQ(ncclCommShrink(me.comm, &excluded, 1, &child, nullptr, NCCL_SHRINK_DEFAULT), ncclInProgress);
      EXPECT_ERROR(settle(ncclCommRevoke(me.comm, 0), me.comm), ncclInvalidUsage, "revoked");
      EXPECT_EQ(child, nullptr);
    }
    me.meet();
    me.destroy();
  });
}

// No seam can hold a caller between its look at the handle and the control lock, so this goes below the API.
TEST(Ending, ByAbortMayOvertakeARevokeOrAGrow) {
  launch({.ranks = 1, .device = Device::host, .settings = {{"NCCL_DEBUG", "NONE"}}}, [](Rank&) {
    const comm::CommunicatorPtr comm(
        new comm::Communicator(bootstrap::JobId::make(), 1, 0, {}, [] { return std::nullopt; }));
    comm->await_init();
    comm->abort();
    comm->revoke();
    EXPECT_THAT(error_of([&] { comm->offspring().invite(); }), HasSubstr("was aborted"));
  });
}

TEST(Ending, ByAbortNeedsNoMemoryEvenAtTheStartOfInit) {
  launch(with_fakes({.ranks = 1, .device = Device::host}), [](Rank& me) {
    std::optional<Stuck> stuck("net.init");
    me.comm = begin_joining();
    stuck->await_caller();
    std::thread rescuer([&] {
      std::this_thread::sleep_for(kMoment);
      stuck.reset();
    });
    forget_stacks();
    arm(Victim::allocation, Threads::caller, 0);
    const ncclResult_t result = ncclCommAbort(me.comm);
    EXPECT_NE(disarm().call, nullptr);
    EXPECT_OK(result);
    rescuer.join();
    EXPECT_EQ(open_plugin_objects(), 0);
  });
}

// Rank 1 has sent what rank 0 never receives.
void with_unreceived_send(const Body& body, const std::vector<int>& killed = {}) {
  run(with_fakes({.route = Route::sockets, .device = Device::host, .killed = killed}), [&](Rank& me) {
    for (int i = 0; i <= me.rank; ++i)
      check(me, {.kind = me.rank == 1 ? Kind::send : Kind::recv, .count = 1, .root = 1 - me.rank});
    me.meet();
    body(me);
    me.meet();
  });
}

TEST(Ending, WaitsForAReceiptOnlyOnceAndNotForEver) {
  with_unreceived_send([](Rank& me) {
    if (me.rank == 0) return;
    std::atomic<bool> is_over = false;
    std::thread clock([&] {
      for (; !is_over; skip_time(1s)) std::this_thread::sleep_for(10ms);
    });
    EXPECT_GE(time_of([&] { EXPECT_OK(ncclCommFinalize(me.comm)); }), 5s);
    is_over = true;
    clock.join();
    end_promptly(std::exchange(me.comm, nullptr), ncclCommDestroy);
  });
}

TEST(Ending, WaitsForNoReceiptFromTheDeadOrWithoutMemory) {
  with_unreceived_send(
      [](Rank& me) {
        me.rank == 0 ? me.die() : void(end_promptly(std::exchange(me.comm, nullptr), ncclCommDestroy));
      },
      {0});
  with_unreceived_send([](Rank& me) {
    if (me.rank == 0) return;
    forget_stacks();
    arm(Victim::allocation, Threads::caller, 0);
    const ncclResult_t result = ncclCommDestroy(std::exchange(me.comm, nullptr));
    disarm();
    EXPECT_OK(result);
    EXPECT_STREQ(ncclGetLastError(nullptr), "out of memory");
  });
}

TEST(Ending, ByAnExitFirstSendsWhatAKernelHasLeftToTheNetwork) {
  launch({.route = Route::sockets, .device = Device::emulated}, [](Rank& me) {
    me.comm = me.connect().comm;
    for (int i = 0; i < 4; ++i) {  // Several, since an exit waits for the one that is in the plugin anyway.
      check(me, {.kind = me.rank == 1 ? Kind::send : Kind::recv, .count = 1, .root = 1 - me.rank});
      if (me.rank == 1) slow_down_sends(2 * kMoment);
      if (i == 0) me.meet();
    }
    if (me.rank == 0) me.destroy();
  });
}

}  // namespace
}  // namespace weft::test
