// Ranks that disagree, die, leave or never come: every wait ends, with an error that says why.
#include <gtest/gtest.h>
#include <unistd.h>
#include <weft.h>

#include <csignal>
#include <thread>

#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

constexpr auto kMoment = 100ms;  // Long enough for a peer to fall asleep in its call.
constexpr std::array kPureRoutes{Route::shared_memory, Route::sockets};

ncclResult_t attempt(const Member& member, const Call& call = {}) { return Operation(member, call).issue(); }

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// No rank leaves before all have seen what they should, since leaving is itself an error to the others.
void abort_together(Rank& me) {
  me.meet();
  me.abort();
}

// With either setting, an ordinary init would fail.
TEST(OnHostWithinAProgram, ALibraryNamesItsOwnIdAndDevice) {
  launch({.ranks = 1,
          .device = Device::host,
          .settings = {{"NCCL_COMM_ID", "127.0.0.1:0"}, {"WEFT_DEVICE", "hip"}}},
         [](Rank& me) {
           ncclUniqueId id;
           EXPECT_ERROR(ncclGetUniqueId(&id), ncclInvalidArgument, "NCCL_COMM_ID");
           ASSERT_OK(weftGetFreshId(&id));
           EXPECT_ERROR(weftCommInitRankOn("tpu", &me.comm, 1, id, 0, nullptr), ncclInvalidArgument, "'tpu'",
                        "host");
           ASSERT_OK(weftCommInitRankOn("Host", &me.comm, 1, id, 0, nullptr));
           int device = 0;
           EXPECT_OK(ncclCommCuDevice(me.comm, &device));
           EXPECT_EQ(device, -1);
           me.destroy();
         });
}

TEST(FailedInit, TwoRanksWithOneNumber) {
  launch({.ranks = 3}, [](Rank& me) {
    const ncclUniqueId id = me.share_id();
    if (me.rank == 2) std::this_thread::sleep_for(5 * kMoment);  // The others have joined by then.
    EXPECT_ERROR(ncclCommInitRank(&me.comm, 5, id, me.rank == 0 ? 0 : 3), ncclInvalidUsage, "rank 3");
    me.comm = me.connect().comm;
    check(me);
    me.destroy();
  });
}

TEST(FailedInit, RanksThatDisagreeOnTheirCount) {
  launch({}, [](Rank& me) {
    for (const int larger : {0, 1}) {
      const ncclUniqueId id = me.share_id();
      if (me.rank == 1) std::this_thread::sleep_for(kMoment);
      EXPECT_ERROR(ncclCommInitRank(&me.comm, me.rank == larger ? 7 : 2, id, me.rank), ncclInvalidUsage,
                   "nranks", "2", "7");
    }
  });
}

TEST(FailedInit, ARankThatNeverComes) {
  launch({.ranks = 4, .settings = {{"WEFT_INIT_TIMEOUT", "1"}}}, [](Rank& me) {
    const ncclUniqueId id = me.share_id();
    if (me.rank == 3) return;
    EXPECT_ERROR(ncclCommInitRank(&me.comm, me.size, id, me.rank), ncclTimeout, "3");
  });
}

struct Disagreement {
  std::array<Call, 2> calls;  // Neither can complete without the other rank.
  std::vector<std::string> words;
};

void expect_both_ranks_to_object(const std::vector<Disagreement>& disagreements) {
  for (const Route route : kPureRoutes) {
    // A disagreement that is not found in time shows as ncclTimeout.
    launch({.route = route, .settings = {{"WEFT_TIMEOUT", "3"}}}, [&](Rank& me) {
      for (const Disagreement& disagreement : disagreements) {
        me.comm = me.connect().comm;
        check(me);
        me.meet();
        const Call& call = disagreement.calls[me.rank];
        EXPECT_ERROR(attempt(me, call), ncclInvalidUsage, disagreement.words) << call;
        EXPECT_TRUE(failed(attempt(me))) << "after " << call;
        abort_together(me);
      }
    });
  }
}

TEST(Disagreement, OnWhatRanksExchange) {
  expect_both_ranks_to_object({
      {{{{.kind = Kind::all_reduce}, {.kind = Kind::all_gather}}}, {"collective", "AllReduce", "AllGather"}},
      {{{{.count = 100}, {.count = 101}}}, {"count", "100", "101"}},
      {{{{.count = 3}, {.count = kBulk}}}, {"count", "3", "700001"}},
      {{{{.count = kBulk, .memory = Memory::registered}, {.count = kBulk + 1, .memory = Memory::registered}}},
       {"count", "700001", "700002"}},
      {{{{.type = ncclFloat32}, {.type = ncclInt32}}}, {"datatype", "Float32", "Int32"}},
      {{{{.op = ncclSum}, {.op = ncclMax}}}, {"op", "Sum", "Max"}},
  });
}

TEST(Disagreement, AmongRanksThatOnlyWait) {
  expect_both_ranks_to_object({
      {{{{.kind = Kind::broadcast, .root = 1}, {.kind = Kind::broadcast, .root = 0}}}, {"root", "0", "1"}},
  });
}

TEST(Disagreement, AmongRanksThatOnlySendEndsTheNextCall) {
  run({}, [](Rank& me) {
    Operation operation(me, {.kind = Kind::broadcast, .root = me.rank});
    ncclResult_t result = operation.issue();
    if (result == ncclSuccess) {
      operation.verify();
      result = attempt(me);
    }
    EXPECT_ERROR(result, ncclInvalidUsage);
    abort_together(me);
  });
}

TEST(Disagreement, AnEmptyCallIsNotSkippedOver) {
  run({}, [](Rank& me) {
    const ncclResult_t result = me.rank == 0 ? attempt(me, {.count = 0}) : ncclSuccess;
    EXPECT_ERROR(result == ncclSuccess ? attempt(me) : result, ncclInvalidUsage);
    abort_together(me);
  });
}

TEST(Disagreement, OfOneRankAmongManyFailsThemAll) {
  for (const char* algorithm : {"OneShot", "Ring", "Tree"}) {
    run({.ranks = 5, .settings = {{"NCCL_ALGO", algorithm}}}, [](Rank& me) {
      const ncclResult_t result = attempt(me, {.count = 10'000, .op = me.rank == 3 ? ncclMin : ncclSum});
      EXPECT_ERROR(result, ncclInvalidUsage, "op", "Min", "Sum");
      abort_together(me);
    });
  }
}

TEST(Disagreement, BetweenASendAndItsReceive) {
  for (const size_t sent : {50, 200}) {
    run({}, [&](Rank& me) {
      if (me.rank == 0) {
        const ncclResult_t result = attempt(me, {.kind = Kind::send, .count = sent, .root = 1});
        EXPECT_TRUE(result == ncclSuccess || result == ncclInvalidUsage) << result;
      } else {
        EXPECT_ERROR(attempt(me, {.kind = Kind::recv, .count = 100}), ncclInvalidUsage, "count");
      }
      abort_together(me);
    });
  }
}

TEST(KilledRank, EndsTheCallsThatWaitForIt) {
  for (const Route route : kRoutes) {
    for (const int victim : {0, 3}) {
      run({.ranks = 5, .route = route, .killed = {victim}}, [&](Rank& me) {
        if (victim != 0) check(me);  // Rank 0 dies before any link is made.
        me.meet();
        if (me.rank == victim) {
          std::this_thread::sleep_for(kMoment);
          me.die();
        }
        const std::string name = "rank " + std::to_string(victim);
        EXPECT_ERROR(attempt(me), ncclRemoteError, name + " on " + host_name());
        EXPECT_ERROR(attempt(me), ncclRemoteError, name);
        me.meet();
      });
    }
  }
}

// CMakeLists.txt also runs this one where it can see whether a file or a segment is left behind.
TEST(KilledRank, InTheMidstOfTransfersLeavesNoWrongResult) {
  for (const Route route : kPureRoutes) {
    for (const Memory memory : {Memory::heap, Memory::registered}) {
      run({.ranks = 3, .route = route, .killed = {0, 1, 2}}, [&](Rank& me) {
        Operation operation(me, {.kind = Kind::all_to_all, .count = kBulk / 3, .memory = memory});
        ncclResult_t result = operation.issue();
        me.meet();
        if (me.rank == 1) {
          std::thread([&] {
            std::this_thread::sleep_for(20ms);
            me.die();
          }).detach();
        }
        for (uint64_t seed = 1; result == ncclSuccess; ++seed) {
          operation.verify();
          operation.reseed(seed);
          result = operation.issue();
        }
        EXPECT_ERROR(result, ncclRemoteError, "rank 1 on " + host_name() + " has died");
        me.meet();
        me.die();
      });
    }
  }
}

TEST(KilledRank, IsNoticedWhileItsForkedChildLives) {
  for (const Route route : kPureRoutes) {
    run({.route = route, .killed = {1}}, [](Rank& me) {
      check(me);
      me.meet();
      if (me.rank == 1) {
        if (fork() == 0) {  // The child stays until rank 0 has its error, or has plainly missed it.
          alarm(30);
          me.meet();
          me.die();
        }
        raise(SIGKILL);
      }
      EXPECT_TRUE(eventually([&] { return state_of(me.comm) == ncclRemoteError; }));
      EXPECT_ERROR(attempt(me), ncclRemoteError, "rank 1");
      me.meet();
    });
  }
}

TEST(KilledRank, ShowsInTheStateOfIdleRanks) {
  run({.ranks = 8, .killed = {5}}, [](Rank& me) {
    me.meet();
    if (me.rank == 5) me.die();
    EXPECT_TRUE(eventually([&] { return state_of(me.comm) == ncclRemoteError; }));
    abort_together(me);
  });
}

TEST(LeavingRank, EndsTheCallsThatWaitForIt) {
  for (const Route route : kPureRoutes) {
    for (const auto leave : {&Rank::destroy, &Rank::abort}) {
      for (const Call& call : {Call{}, Call{.kind = Kind::recv, .root = 2}}) {
        run({.ranks = 3, .route = route}, [&](Rank& me) {
          check(me);
          me.meet();
          if (me.rank == 2) {
            std::this_thread::sleep_for(kMoment / 2);
            (me.*leave)();
          } else {
            EXPECT_ERROR(attempt(me, call), ncclRemoteError, "rank 2") << call;
          }
          abort_together(me);
        });
      }
    }
  }
}

TEST(LeavingRank, ThatHasDoneItsPartHarmsNobody) {
  for (const Route route : kPureRoutes) {
    for (const size_t count : {size_t{5}, kBulk}) {
      run({.ranks = 3, .route = route}, [&](Rank& me) {
        if (me.rank != 2) std::this_thread::sleep_for(kMoment);
        check(me, {.kind = Kind::broadcast, .count = count, .root = 2});
        if (me.rank == 2) me.destroy();
        me.meet();
        if (me.rank == 2) return;
        check(me, {.kind = me.rank == 0 ? Kind::send : Kind::recv, .count = count, .root = 1 - me.rank});
        EXPECT_EQ(state_of(me.comm), ncclSuccess);
      });
    }
  }
}

TEST(Abort, FromAnotherThreadEndsAStuckCall) {
  for (const Route route : kPureRoutes) {
    for (const bool linked : {false, true}) {
      run({.route = route}, [&](Rank& me) {
        if (linked) check(me);
        me.meet();
        if (me.rank == 0) {
          Operation operation(me, {.count = kBulk});
          std::thread aborter([&] {
            std::this_thread::sleep_for(kMoment);
            me.abort();
          });
          EXPECT_TRUE(failed(operation.issue()));
          aborter.join();
        }
        abort_together(me);
      });
    }
  }
}

TEST(Abort, LeavesOtherCommunicatorsAlone) {
  for (const Route route : kPureRoutes) {
    run({.route = route}, [](Rank& me) {
      const Member other = me.connect();
      check(me);
      check(other);
      abort_together(me);
      check(other, {.count = kBulk});
      EXPECT_OK(ncclCommDestroy(other.comm));
    });
  }
}

TEST(Timeout, EndsACallWithoutProgress) {
  run({.prepare = [](int rank) { setenv("WEFT_TIMEOUT", rank == 0 ? "1" : "0", 1); }}, [](Rank& me) {
    if (me.rank == 0) {
      EXPECT_ERROR(attempt(me), ncclTimeout, "WEFT_TIMEOUT");
      EXPECT_EQ(state_of(me.comm), ncclTimeout);
    }
    abort_together(me);
  });
}

// In a ring most ranks wait for a neighbour that is not to blame.
TEST(Timeout, NamesEveryRankThatHasNotJoined) {
  run({.ranks = 6, .route = Route::mixed, .settings = {{"NCCL_ALGO", "Ring"}, {"WEFT_TIMEOUT", "2"}}},
      [](Rank& me) {
        check(me, {.kind = Kind::all_gather});
        me.meet();
        if (me.rank != 1 && me.rank != 4) {
          EXPECT_ERROR(attempt(me), ncclTimeout, "WEFT_TIMEOUT", "in call 1, AllReduce(count 100",
                       "Not joined: rank 1 on", ", rank 4 on",
                       "[last in call 0, AllGather(count 100, ncclFloat32)]");
        }
        abort_together(me);
      });
}

TEST(OnHostWaitCallback, FailsTheCallAndNamesTheRanksThatHaveNotJoined) {
  run({.ranks = 3, .device = Device::host}, [](Rank& me) {
    check(me, {.kind = Kind::all_to_all});
    me.meet();
    if (me.rank == 0) {
      int calls = 0;
      EXPECT_OK(weftSetWaitCallback([](void* count) { return ++*static_cast<int*>(count) / 20; }, &calls));
      EXPECT_ERROR(attempt(me), ncclTimeout, "(the program's limit)", "Not joined: rank 1 on", ", rank 2 on");
      EXPECT_GE(calls, 20);
      EXPECT_OK(weftSetWaitCallback(nullptr, nullptr));
    }
    abort_together(me);
  });
}

TEST(OnHostWaitCallback, MayRevokeTheCommunicator) {
  run({.device = Device::host}, [](Rank& me) {
    if (me.rank == 0) {
      const auto revoke = [](void* comm) {
        EXPECT_OK(weftSetWaitCallback(nullptr, nullptr));
        EXPECT_OK(ncclCommRevoke(static_cast<ncclComm_t>(comm), NCCL_REVOKE_DEFAULT));
        return 0;
      };
      EXPECT_OK(weftSetWaitCallback(revoke, me.comm));
      EXPECT_ERROR(attempt(me, {.kind = Kind::recv, .root = 1}), ncclInvalidUsage, "revoked");
    }
    abort_together(me);
  });
}

TEST(Timeout, NamesThePeerOfAReceive) {
  run({.ranks = 3, .prepare = [](int rank) { setenv("WEFT_TIMEOUT", rank == 0 ? "2" : "0", 1); }},
      [](Rank& me) {
        me.meet();
        if (me.rank != 1) {
          EXPECT_ERROR(attempt(me, {.kind = Kind::recv, .root = me.rank == 0 ? 2 : 1}), ncclTimeout,
                       "call 0, Recv(count 100, ncclFloat32) from rank 2. Not joined: rank 2 on",
                       "now in call 0, Recv(count 100, ncclFloat32) from rank 1]");
        }
        abort_together(me);
      });
}

}  // namespace
}  // namespace weft::test
