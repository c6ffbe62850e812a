// Windows, puts and signals.
#include <gmock/gmock.h>
#include <unistd.h>
#include <weft.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "api/window.h"
#include "support/process.h"

namespace weft::test {
namespace {

constexpr std::array kBothRoutes{Route::shared_memory, Route::sockets};
constexpr size_t kLongPut = 600'001;  // More than a link holds.

void abort_with_the_others(Rank& me) {
  drain(me);
  me.meet();
  me.abort();
}

TEST(OneSided, EveryRankPutsToEveryRankInOneGroup) {
  const auto body = [](Rank& me) {
    for (const auto& [memory, count] :
         {std::pair{Memory::heap, 3UL}, {Memory::unaligned, 40'001UL}, {Memory::registered, 40'001UL}}) {
      const Window window(me, count * me.size + me.rank, memory);  // The sizes may differ.
      const Array mine(me, ascending(count, me.rank * count));
      std::vector<ncclWaitSignalDesc_t> from_all;
      from_all.reserve(me.size);
      for (int peer = 0; peer < me.size; ++peer) from_all.push_back({1, peer, 0, 0});
      Operation beside(me, {});
      ncclGroupStart();
      EXPECT_OK(ncclWaitSignal(me.size, from_all.data(), me.comm, usual_stream(me)));
      EXPECT_OK(beside.issue(usual_stream(me)));
      for (int peer = 0; peer < me.size; ++peer)
        EXPECT_OK(window.put(mine.data(), count, peer, me.rank * count, usual_stream(me)));
      ASSERT_OK(finish(ncclGroupEnd(), me));
      std::vector<int> expected = ascending(count * me.size, 0);
      expected.resize(expected.size() + me.rank);
      EXPECT_EQ(window.read(), expected);
      beside.verify();
      void* pointer = nullptr;
      EXPECT_OK(ncclWinGetUserPtr(me.comm, window.handle(), &pointer));
      EXPECT_EQ(pointer, window.data());
      window.deregister();
    }
  };
  run({.ranks = 3, .route = Route::mixed}, body);
  run({.hosting = Hosting::threads}, body);
  run({.ranks = 1}, body);
}

TEST(OneSided, PutsEndAndArriveInOrderWhileTheTargetMakesNoCall) {
  for (const Route route : kBothRoutes) {
    run({.route = route}, [](Rank& me) {
      constexpr int kSignals = 100;
      for (const Memory memory : {Memory::heap, Memory::registered}) {
        const Window window(me, kLongPut, memory);
        Array source(me, ascending(kLongPut, 7));
        if (me.rank == 0) {
          ASSERT_OK(window.put(source.data(), kLongPut, 1));
          for (int i = 0; i < kSignals; ++i) ASSERT_OK(signal_to(me, 1));
          source.write(ascending(kLongPut, -5));
          ASSERT_OK(window.put(source.data(), 2, 1));
          ASSERT_OK(window.put(nullptr, 0, 1, kLongPut));
        }
        me.meet();
        if (me.rank == 1) {
          ASSERT_OK(wait_for(me, 0, 2));
          ASSERT_OK(wait_for(me, 0, kSignals + 1));
          std::vector<int> expected = ascending(kLongPut, 7);
          expected[0] = -5;
          expected[1] = -4;
          EXPECT_EQ(window.read(), expected);
        }
        me.meet();
        window.deregister();
      }
    });
  }
}

// Only a sender that writes in place maps the target's memory.
TEST(OnHostOneSided, PutsAreWrittenInPlaceOnlyWhereRanksMayShareMemory) {
  const auto expect_mapped = [](bool mapped, const Job& job) {
    run(job, [&](Rank& me) {
      const auto buffers = [] {
        std::ifstream maps("/proc/self/maps");
        int count = 0;
        for (std::string line; std::getline(maps, line);)
          count += line.find("weft-buffer") != line.npos ? 1 : 0;
        return count;
      };
      const Window window(me, 5000, Memory::registered);
      ASSERT_OK(window.put(window.data(), 10, 1 - me.rank, 100));
      EXPECT_EQ(buffers(), mapped ? 2 : 1);
      me.meet();
      ASSERT_OK(wait_for(me, 1 - me.rank));
      window.deregister();
      EXPECT_EQ(buffers(), 1);
    });
  };
  expect_mapped(true, {});
  expect_mapped(false, {.route = Route::sockets});
  expect_mapped(false, {.settings = {{"NCCL_P2P_DISABLE", "1"}}});
}

TEST(OneSided, AWaitUsesUpItsSignalsAndHoldsItsStream) {
  for (const Route route : kBothRoutes) {
    run({.route = route}, [](Rank& me) {
      const Stream stream;
      const int peer = 1 - me.rank;
      const Window window(me, 1);
      const Array value(me, std::vector{me.rank + 1});
      ASSERT_OK(signal_to(me, peer));
      ASSERT_OK(wait_for(me, peer));
      if (me.rank == 1) {  // It sends back what it is about to get.
        ASSERT_OK(issue_wait(me, peer, 1, stream.get()));
        ASSERT_OK(window.put(window.data(), 1, peer, 0, stream.get()));
        EXPECT_EQ(stream.wait(50), ncclTimeout);
      }
      me.meet();
      if (me.rank == 0) {
        ASSERT_OK(window.put(value.data(), 1, peer, 0, stream.get()));
        ASSERT_OK(issue_wait(me, peer, 1, stream.get()));
      }
      ASSERT_OK(stream.wait(me));
      EXPECT_EQ(window.read(), std::vector{1});
    });
  }
}

TEST(OneSided, OneThreadDrivesBothRanks) {
  launch({.ranks = 1}, [](Rank&) {
    const std::array ranks = local_pair();
    const std::array<Array<int>, 2> buffers{Array(ranks[0], std::vector{1, 0}),
                                            Array(ranks[1], std::vector{2, 0})};
    std::array<ncclWindow_t, 4> windows{};
    ncclGroupStart();
    for (int i = 0; i < 4; ++i)
      EXPECT_OK(ncclCommWindowRegister(ranks[i / 2].comm, buffers[i / 2].data() + i % 2, sizeof(int),
                                       &windows[i], 0));
    ASSERT_OK(ncclGroupEnd());
    const Stream stream;
    ncclGroupStart();
    for (const Member& member : ranks) {
      const int peer = 1 - member.rank;
      EXPECT_OK(issue_wait(member, peer, 1, stream.get()));
      EXPECT_OK(ncclPutSignal(buffers[member.rank].data(), 1, ncclInt32, peer, windows[2 * member.rank + 1],
                              0, 0, 0, 0, member.comm, stream.get()));
    }
    ASSERT_OK(ncclGroupEnd());
    ASSERT_OK(stream.wait(ranks[0]));
    EXPECT_EQ(buffers[0].read(), (std::vector{1, 2}));
    EXPECT_EQ(buffers[1].read(), (std::vector{2, 1}));
    for (const Member& member : ranks) EXPECT_OK(ncclCommDestroy(member.comm));
  });
}

TEST(OneSided, ANonBlockingCommunicatorDoesNotWaitToRegister) {
  launch({}, [](Rank& me) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    const ncclResult_t joining = ncclCommInitRankConfig(&me.comm, me.size, me.share_id(), me.rank, &config);
    ASSERT_OK(settle(joining, me.comm));
    const Array values(me, std::vector{me.rank + 1, 0});
    ncclWindow_t window = nullptr;
    if (me.rank == 1) me.meet();
    EXPECT_EQ(ncclCommWindowRegister(me.comm, values.data(), 2 * sizeof(int), &window, 0), ncclInProgress);
    if (me.rank == 0) me.meet();
    ASSERT_OK(settle(ncclInProgress, me.comm));
    const int peer = 1 - me.rank;
    ASSERT_OK(settle(ncclPutSignal(values.data(), 1, ncclInt32, peer, window, sizeof(int), 0, 0, 0, me.comm,
                                   usual_stream(me)),
                     me.comm));
    ASSERT_OK(finish(settle(issue_wait(me, peer, 1, usual_stream(me)), me.comm), me));
    EXPECT_EQ(values.read(), (std::vector{me.rank + 1, peer + 1}));
    me.destroy();
  });
}

TEST(OneSided, BadArgumentsAreNamedAndChangeNothing) {
  run({}, [](Rank& me) {
    const Window window(me, 10 + me.rank);
    const Member other = me.connect();
    const Window foreign(other, 10);
    const int peer = 1 - me.rank;
    int* const data = window.data();
    ncclWindow_t win = window.handle();
    const auto put = [&](const void* from, size_t count, int to, ncclWindow_t into, size_t offset,
                         int index = 0, int context = 0, unsigned flags = 0) {
      return ncclPutSignal(from, count, ncclInt32, to, into, offset, index, context, flags, me.comm,
                           usual_stream(me));
    };
    const std::string peers_bytes = std::to_string(4 * (10 + peer));
    EXPECT_ERROR(put(data, 11 + peer, peer, win, 0), ncclInvalidArgument, "count", peers_bytes);
    EXPECT_ERROR(put(data, 10 + peer, peer, win, 1), ncclInvalidArgument, "peerWinOffset 1");
    EXPECT_ERROR(put(data, 0, peer, win, SIZE_MAX), ncclInvalidArgument, "peerWinOffset");
    EXPECT_ERROR(put(data, SIZE_MAX / 4 + 2, peer, win, 0), ncclInvalidArgument, "count");
    EXPECT_ERROR(put(nullptr, 1, peer, win, 0), ncclInvalidArgument, "localbuff");
    EXPECT_ERROR(put(data, 1, 2, win, 0), ncclInvalidArgument, "peer 2");
    EXPECT_ERROR(put(data, 1, peer, nullptr, 0), ncclInvalidArgument, "peerWin");
    EXPECT_ERROR(put(data, 1, peer, foreign.handle(), 0), ncclInvalidArgument, "peerWin",
                 "this communicator");
    EXPECT_ERROR(put(data, 1, peer, win, 0, 1), ncclInvalidArgument, "sigIdx 1");
    EXPECT_ERROR(put(data, 1, peer, win, 0, 0, 2), ncclInvalidArgument, "ctx 2");
    EXPECT_ERROR(put(data, 1, peer, win, 0, 0, 0, 4), ncclInvalidArgument, "flags 0x4");
    EXPECT_ERROR(signal_to(me, -1), ncclInvalidArgument, "peer -1");
    std::array<ncclWaitSignalDesc_t, 2> wanted{{{1, peer, 0, 0}, {0, peer, 0, 0}}};
    EXPECT_ERROR(ncclWaitSignal(2, wanted.data(), me.comm, nullptr), ncclInvalidArgument,
                 "signalDescs[1].opCnt 0");
    EXPECT_ERROR(ncclWaitSignal(0, wanted.data(), me.comm, nullptr), ncclInvalidArgument, "nDesc 0");
    EXPECT_ERROR(ncclWaitSignal(1, nullptr, me.comm, nullptr), ncclInvalidArgument, "signalDescs");
    ncclWindow_t none = win;
    EXPECT_ERROR(ncclCommWindowRegister(me.comm, data, 4, &none, 8), ncclInvalidArgument, "winFlags 0x8");
    EXPECT_EQ(none, nullptr);
    EXPECT_ERROR(ncclCommWindowRegister(me.comm, data, 0, &none, 0), ncclInvalidArgument, "size 0");
    EXPECT_ERROR(ncclCommWindowRegister(me.comm, nullptr, 4, &none, 0), ncclInvalidArgument, "buff");
    EXPECT_ERROR(ncclCommWindowRegister(me.comm, data, 4, nullptr, 0), ncclInvalidArgument, "win");
    EXPECT_ERROR(ncclCommWindowDeregister(other.comm, win), ncclInvalidArgument, "win");
    EXPECT_OK(ncclCommWindowDeregister(me.comm, nullptr));

    ASSERT_OK(signal_to(me, peer));
    ASSERT_OK(wait_for(me, peer));
    window.deregister();
    EXPECT_ERROR(put(data, 1, peer, win, 0), ncclInvalidArgument, "peerWin", "deregistered");
    EXPECT_ERROR(ncclCommWindowDeregister(me.comm, win), ncclInvalidArgument, "win", "deregistered");
    EXPECT_OK(ncclCommDestroy(other.comm));
  });
}

TEST(OneSided, APutIntoAWindowThatItsOwnerHasDeregisteredFails) {
  run({}, [](Rank& me) {
    const Window window(me, 1);
    const Array value(me, std::vector{5});
    if (me.rank == 1) window.deregister();
    me.meet();
    if (me.rank == 0) {
      EXPECT_ERROR(window.put(value.data(), 1, 1), ncclInvalidUsage, "rank 1", "deregistered");
    }
    abort_with_the_others(me);
    EXPECT_EQ(window.read(), std::vector{0});
  });
}

TEST(OneSided, ARankThatLeavesIsMissedOnlyForWhatItDidNotSend) {
  for (const Route route : kBothRoutes) {
    run({.route = route}, [](Rank& me) {
      const Window window(me, 1000);
      const Array values(me, ascending(1000, 1));
      if (me.rank == 0) {
        ASSERT_OK(window.put(values.data(), 1000, 1));
        me.destroy();
        return me.meet();
      }
      me.meet();
      std::this_thread::sleep_for(std::chrono::milliseconds(400));  // For its net link to count as broken.
      ASSERT_OK(wait_for(me, 0));
      EXPECT_EQ(window.read(), values.read());
      EXPECT_ERROR(wait_for(me, 0), ncclRemoteError, "rank 0", "left");
    });
  }
}

TEST(OneSided, WaitsEndWhenThePeerDies) {
  const auto expect_end = [](Route route, const std::function<ncclResult_t(Rank&)>& call) {
    run({.route = route, .killed = {1}}, [&](Rank& me) {
      me.meet();
      if (me.rank == 1) {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        me.die();
      }
      EXPECT_ERROR(call(me), ncclRemoteError, "rank 1");
    });
  };
  for (const Route route : kBothRoutes) expect_end(route, [](Rank& me) { return wait_for(me, 1); });
  expect_end(Route::shared_memory, [](Rank& me) { return ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM); });
}

TEST(OneSided, WaitsEndOnAbort) {
  run({}, [](Rank& me) {
    const Array values(me, std::vector{0});
    for (const bool registers : {false, true}) {
      const Member member = me.connect();
      if (me.rank == 0) {
        std::thread aborter([&] {
          std::this_thread::sleep_for(std::chrono::milliseconds(100));
          EXPECT_OK(ncclCommAbort(member.comm));
        });
        ncclWindow_t window = nullptr;
        EXPECT_TRUE(failed(registers ? ncclCommWindowRegister(member.comm, values.data(), 4, &window, 0)
                                     : wait_for(member, 1)));
        aborter.join();
      }
      me.meet();
      if (me.rank == 1) {
        EXPECT_OK(ncclCommAbort(member.comm));
      }
    }
  });
}

TEST(OneSided, WaitsTimeOutAndNameTheRank) {
  run({.ranks = 3, .settings = {{"WEFT_TIMEOUT", "1"}}}, [](Rank& me) {
    const Member other = me.connect();
    const Array values(me, std::vector{0});
    me.meet();
    ncclWindow_t window = nullptr;
    if (me.rank == 0) {
      EXPECT_ERROR(wait_for(other, 2), ncclTimeout, "rank 2", "WaitSignal");
    } else if (me.rank == 1) {
      EXPECT_ERROR(ncclCommWindowRegister(me.comm, values.data(), 4, &window, 0), ncclTimeout,
                   "rank 0, rank 2", "CommWindowRegister");
    }
    abort_with_the_others(me);
    EXPECT_OK(ncclCommAbort(other.comm));
  });
}

TEST(OnHostOneSided, AStoppedRank0IsNamedInAWarningAndThenInATimeout) {
  run({.settings = {{"WEFT_WARN_AFTER", "1"}, {"WEFT_TIMEOUT", "1"}}}, [](Rank& me) {
    pid_t first = getpid();
    ASSERT_OK(ncclBcast(&first, 1, ncclInt32, 0, me.comm, nullptr));
    me.meet();
    if (me.rank == 1) {
      stop_process(first);
      testing::internal::CaptureStderr();
      EXPECT_ERROR(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM), ncclTimeout, "for rank 0", "CommSuspend");
      EXPECT_THAT(testing::internal::GetCapturedStderr(),
                  testing::ContainsRegex("WEFT_WARN_AFTER. for rank 0 on .* to join CommSuspend"));
      kill(first, SIGCONT);
    }
    abort_with_the_others(me);
  });
}

TEST(OneSided, RegisteringNamesARankThatHasLeftOrCallsSomethingElse) {
  const auto expect = [](ncclResult_t code, const char* word, const std::function<void(Rank&)>& instead) {
    for (const int absent : {0, 1}) {
      run({}, [&](Rank& me) {
        const Array values(me, std::vector{0});
        ncclWindow_t window = nullptr;
        if (me.rank == absent) return instead(me);
        EXPECT_ERROR(ncclCommWindowRegister(me.comm, values.data(), 4, &window, 0), code,
                     "rank " + std::to_string(absent), word);
      });
    }
  };
  expect(ncclRemoteError, "left", [](Rank&) {});
  expect(ncclInvalidUsage, "CommSuspend",
         [](Rank& me) { EXPECT_TRUE(failed(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM))); });
  if (on_gpu()) return;  // Its host does not know how far the collectives are.
  expect(ncclInvalidUsage, "AllReduce", [](Rank& me) { EXPECT_TRUE(failed(Operation(me, {}).issue())); });
}

TEST(OneSided, DestroyReleasesEverything) {
  for (const Route route : kBothRoutes) {
    launch({.route = route}, [](Rank& me) {
      const auto cycle = [&] {
        me.comm = me.connect().comm;
        {
          const Window window(me, 5000, Memory::registered);
          ASSERT_OK(window.put(window.data(), 10, 1 - me.rank, 100));
          ASSERT_OK(wait_for(me, 1 - me.rank));
          me.meet();
        }
        me.destroy();
      };
      cycle();
      const Resources before = Resources::held();
      cycle();
      cycle();
      EXPECT_TRUE(eventually([&] { return Resources::held().within(before); }))
          << Resources::held() << " after " << before;
    });
  }
}

}  // namespace
}  // namespace weft::test
