// Communicators that are split, shrunk, grown and revoked, also around ranks that die.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <weft.h>

#include <atomic>
#include <thread>

#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

// Ids that any rank of a job can write, and the others read after Rank::meet.
class SharedIds {
 public:
  SharedIds() = default;
  SharedIds(const SharedIds&) = delete;
  ~SharedIds() { munmap(memory_, kBytes); }

  ncclUniqueId* get() const { return static_cast<ncclUniqueId*>(memory_); }

 private:
  static constexpr size_t kBytes = 4 * sizeof(ncclUniqueId);
  void* memory_ = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
};

ncclConfig_t config_with_blocking(int blocking) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = blocking;
  return config;
}

void join_without_blocking(Rank& me) {
  ncclConfig_t config = config_with_blocking(0);
  const ncclResult_t result = ncclCommInitRankConfig(&me.comm, me.size, me.share_id(), me.rank, &config);
  EXPECT_OK(settle(result, me.comm));
}

void expect_seat(const Member& member) {
  Member found;
  EXPECT_OK(ncclCommUserRank(member.comm, &found.rank));
  EXPECT_OK(ncclCommCount(member.comm, &found.size));
  EXPECT_OK(ncclCommCuDevice(member.comm, &found.device));
  EXPECT_EQ(std::tie(found.rank, found.size, found.device),
            std::tie(member.rank, member.size, member.device));
}

void use_and_destroy(const Member& member) {
  expect_seat(member);
  check(member);
  EXPECT_OK(ncclCommDestroy(member.comm));
}

ncclResult_t shrink(ncclComm_t parent, std::vector<int> excluded, Member& child,
                    int flags = NCCL_SHRINK_DEFAULT) {
  return ncclCommShrink(parent, excluded.data(), static_cast<int>(excluded.size()), &child.comm, nullptr,
                        flags);
}

TEST(Split, OrdersByKeyThenRankAndOutlivesItsParent) {
  run({.ranks = 6, .route = Route::mixed}, [](Rank& me) {
    constexpr std::array kColors{NCCL_SPLIT_NOCOLOR, 7, 7, 0, 7, 0};
    constexpr std::array kKeys{0, 5, -3, 1, 5, 0};
    constexpr std::array kNewRanks{0, 1, 0, 1, 2, 0};
    Member child{me.comm, kNewRanks[me.rank], kColors[me.rank] == 7 ? 3 : 2};
    ASSERT_OK(ncclCommSplit(me.comm, kColors[me.rank], kKeys[me.rank], &child.comm, nullptr));
    if (me.rank % 2 == 0) me.destroy();
    if (me.rank == 0) {
      EXPECT_EQ(child.comm, nullptr);
      return;
    }
    Member grandchild;
    ASSERT_OK(ncclCommSplit(child.comm, child.rank, 0, &grandchild.comm, nullptr));
    use_and_destroy(child);
    use_and_destroy(grandchild);
  });
}

TEST(Split, IsPolledOnItsParentAndInheritsOnlyWithoutAConfig) {
  launch({}, [](Rank& me) {
    join_without_blocking(me);
    Member heir{nullptr, me.rank, 2};
    Member other{nullptr, 1 - me.rank, 2};
    ncclConfig_t defaults = NCCL_CONFIG_INITIALIZER;
    if (me.rank == 1) me.meet();
    EXPECT_EQ(ncclCommSplit(me.comm, 0, 0, &heir.comm, nullptr), ncclInProgress);
    EXPECT_EQ(ncclCommSplit(me.comm, 0, -me.rank, &other.comm, &defaults), ncclInProgress);
    if (me.rank == 0) {
      EXPECT_EQ(state_of(me.comm), ncclInProgress);
      EXPECT_EQ(std::atomic_ref(heir.comm).load(), nullptr);
      me.meet();
    }
    ASSERT_OK(settle(ncclInProgress, me.comm));
    expect_seat(heir);
    expect_seat(other);
    for (const auto& [parent, result] : {std::pair(heir.comm, ncclInProgress), {other.comm, ncclSuccess}}) {
      ncclComm_t none = nullptr;
      EXPECT_EQ(ncclCommSplit(parent, NCCL_SPLIT_NOCOLOR, 0, &none, nullptr), result);
      EXPECT_OK(ncclCommDestroy(parent));  // It waits for the split.
    }
    me.destroy();
  });
}

TEST(Split, EndsWhenItsParentIsAborted) {
  for (const int aborter : {0, 1}) {
    run({.ranks = 3}, [&](Rank& me) {
      ncclComm_t parent = me.comm;
      ncclComm_t child = nullptr;
      me.meet();
      if (me.rank == aborter) {
        std::thread splitter([&] { EXPECT_TRUE(failed(ncclCommSplit(parent, 0, 0, &child, nullptr))); });
        me.abort();
        splitter.join();
      } else if (me.rank != 2) {
        EXPECT_ERROR(ncclCommSplit(parent, 0, 0, &child, nullptr), ncclRemoteError,
                     "rank " + std::to_string(aborter));
      }
      EXPECT_EQ(child, nullptr);
      me.meet();
    });
  }
}

TEST(Split, NamesARankThatDies) {
  launch({.ranks = 3, .killed = {2}}, [](Rank& me) {
    join_without_blocking(me);
    ncclComm_t child = nullptr;
    if (me.rank != 2) {
      EXPECT_EQ(ncclCommSplit(me.comm, me.rank, 0, &child, nullptr), ncclInProgress);
    }
    me.meet();
    if (me.rank == 2) me.die();
    EXPECT_ERROR(settle(ncclInProgress, me.comm), ncclRemoteError, "rank 2");
    EXPECT_EQ(child, nullptr);
    me.meet();
    me.destroy();
  });
}

TEST(Shrink, NamesTheRanksThatDoNotCallAndCanBeTriedAgain) {
  run({.ranks = 3, .settings = {{"NCCL_NO_CACHE", "WEFT_INIT_TIMEOUT"}}}, [](Rank& me) {
    Member child{nullptr, me.rank, 2};
    if (me.rank == 2) return me.destroy();
    if (me.rank == 1) {
      setenv("WEFT_INIT_TIMEOUT", "1", 1);
      EXPECT_ERROR(shrink(me.comm, {2}, child), ncclTimeout, "rank 0 did not call", "exclude rank 2");
      unsetenv("WEFT_INIT_TIMEOUT");
    }
    me.meet();
    ASSERT_OK(shrink(me.comm, {2}, child));
    EXPECT_OK(state_of(me.comm));
    use_and_destroy(child);
  });
}

TEST(Shrink, NamesADeadRankThatWasNotExcluded) {
  launch({.ranks = 5, .killed = {0, 3}}, [](Rank& me) {
    join_without_blocking(me);
    me.meet();
    if (me.rank % 3 == 0) me.die();
    EXPECT_TRUE(eventually([&] { return state_of(me.comm) == ncclRemoteError; }));
    Member child{nullptr, me.rank / 2, 3};
    EXPECT_ERROR(settle(shrink(me.comm, {0}, child), me.comm), ncclRemoteError, "rank 3");
    EXPECT_ERROR(settle(shrink(me.comm, {3}, child), me.comm), ncclRemoteError, "rank 0");
    ASSERT_OK(settle(shrink(me.comm, {3, 0}, child), me.comm));
    me.abort();
    expect_seat(child);
    EXPECT_OK(ncclCommDestroy(child.comm));
  });
}

std::vector<int> lost_ranks(const Member& member) {
  std::vector<int> lost(member.size);
  int count = 0;
  EXPECT_OK(weftCommGetLostRanks(member.comm, lost.data(), member.size, &count));
  lost.resize(count);
  return lost;
}

TEST(LostRanks, LeadAllSurvivorsToTheSameShrink) {
  launch({.ranks = 8, .killed = {0, 3}}, [](Rank& me) {
    me.comm = me.connect().comm;
    EXPECT_EQ(lost_ranks(me), std::vector<int>());
    me.meet();
    if (me.rank == 3) me.die();
    EXPECT_TRUE(eventually([&] { return state_of(me.comm) == ncclRemoteError; }));
    EXPECT_EQ(lost_ranks(me), std::vector{3});  // Also on ranks 0 and 6, which are not its neighbours.
    me.meet();
    if (me.rank == 0) me.die();
    if (me.rank == 4) return me.abort();

    Member child{nullptr, me.rank - (me.rank < 3 ? 1 : 3), 5};
    while (shrink(me.comm, lost_ranks(me), child) == ncclRemoteError) {
    }
    std::array<int, 4> first{-1, -1, -1, -1};
    int count = 0;
    EXPECT_OK(weftCommGetLostRanks(me.comm, first.data(), 1, &count));
    EXPECT_EQ(first, (std::array{0, -1, -1, -1}));
    EXPECT_OK(weftCommGetLostRanks(me.comm, nullptr, 0, &count));
    EXPECT_EQ(count, 3);
    EXPECT_ERROR(weftCommGetLostRanks(me.comm, nullptr, 1, &count), ncclInvalidArgument, "ranks");
    EXPECT_ERROR(weftCommGetLostRanks(me.comm, first.data(), -1, &count), ncclInvalidArgument, "room", "-1");
    EXPECT_ERROR(weftCommGetLostRanks(me.comm, first.data(), 1, nullptr), ncclInvalidArgument, "count");
    use_and_destroy(child);
    me.abort();
  });
}

TEST(Shrink, WithAbortEndsTheWorkThatWaitsForAnExcludedRank) {
  run({.ranks = 3}, [](Rank& me) {
    if (me.rank != 1) {
      Operation stuck(me, {});
      const Stream stream;
      EXPECT_OK(stuck.issue(stream.get()));
      me.meet();
      Member child{nullptr, me.rank / 2, 2};
      ASSERT_OK(shrink(me.comm, {1}, child, NCCL_SHRINK_ABORT));
      EXPECT_NE(stream.wait(), ncclTimeout);
      EXPECT_TRUE(failed(Operation(me, {}).issue()));
      EXPECT_OK(ncclCommFinalize(me.comm));
      use_and_destroy(child);
    } else {
      me.meet();
    }
    me.meet();
  });
}

TEST(Recovery, ReplacesADeadRank0UnderAFixedAddress) {
  for (const Route route : {Route::shared_memory, Route::sockets}) {
    const std::string address = free_loopback_address();
    const SharedIds id;
    const Job job{.ranks = 4,
                  .route = route,
                  .settings = {{"NCCL_COMM_ID", address.c_str()}, {"WEFT_JOB_SECRET", "ours"}},
                  .killed = {0}};
    launch(job, [&](Rank& me) {
      const bool is_spare = me.rank == 3;
      const ncclUniqueId first = me.share_id();
      Member old{nullptr, me.rank, 3};
      Member small{nullptr, me.rank - 1, 2};
      Member grown{nullptr, me.rank - 1, 3};
      if (!is_spare) {
        ASSERT_OK(ncclCommInitRank(&old.comm, 3, first, me.rank));
        check(old);
      }
      me.meet();
      if (me.rank == 0) me.die();
      if (!is_spare) {
        EXPECT_ERROR(Operation(old, {}).issue(), ncclRemoteError, "rank 0");
        ASSERT_OK(shrink(old.comm, {0}, small, NCCL_SHRINK_ABORT));
        EXPECT_OK(ncclCommAbort(old.comm));
        check(small);
      }
      if (me.rank == 2) {
        EXPECT_OK(ncclCommGetUniqueId(small.comm, id.get()));
      }
      me.meet();
      ASSERT_OK(ncclCommGrow(small.comm, 3, me.rank == 1 ? nullptr : id.get(), is_spare ? 2 : -1, &grown.comm,
                             nullptr));
      EXPECT_OK(ncclCommDestroy(small.comm));
      use_and_destroy(grown);
    });
  }
}

TEST(Recovery, OneThreadDrivesEveryRankAndEachKeepsItsDevice) {
  run_alone([] {
    const auto in_group = [](int calls, const std::function<ncclResult_t(int)>& call) {
      EXPECT_OK(ncclGroupStart());
      for (int i = 0; i < calls; ++i) EXPECT_OK(call(i));
      EXPECT_OK(ncclGroupEnd());
    };
    const std::array devices{device_of_rank(0), device_of_rank(1), device_of_rank(2)};
    std::array<ncclComm_t, 3> all{};
    ASSERT_OK(ncclCommInitAll(all.data(), 3, on_gpu() ? devices.data() : nullptr));
    std::array<Member, 3> reversed;
    for (int i = 0; i < 3; ++i) reversed[i] = {nullptr, i, 3, devices[2 - i]};
    std::array small{Member{nullptr, 0, 2, devices[2]}, Member{nullptr, 1, 2, devices[1]}};
    std::array grown = reversed;

    in_group(3, [&](int i) { return ncclCommSplit(all[2 - i], 0, i, &reversed[i].comm, nullptr); });
    in_group(2, [&](int i) { return shrink(reversed[i].comm, {2}, small[i]); });
    ncclUniqueId id;
    ASSERT_OK(ncclCommGetUniqueId(small[0].comm, &id));
    in_group(3, [&](int i) {
      return i < 2 ? ncclCommGrow(small[i].comm, 3, nullptr, -1, &grown[i].comm, nullptr)
                   : ncclCommGrow(nullptr, 3, &id, 2, &grown[i].comm, nullptr);
    });
    check_group({{grown[0], {}}, {grown[1], {}}, {grown[2], {}}});
    for (const Member& member :
         {grown[1], small[0], reversed[2], grown[0], reversed[0], small[1], reversed[1], grown[2]}) {
      expect_seat(member);
      EXPECT_OK(ncclCommDestroy(member.comm));
    }
    for (ncclComm_t comm : all) EXPECT_OK(ncclCommDestroy(comm));
  });
}

TEST(Grow, LetsInOnlyThoseWithItsIdAndOnlyOnce) {
  run_alone([] {
    ncclComm_t lone = nullptr;
    ASSERT_OK(ncclCommInitAll(&lone, 1, nullptr));
    ncclUniqueId id;
    ASSERT_OK(ncclCommGetUniqueId(lone, &id));
    ncclUniqueId forged = id;
    EXPECT_ERROR(ncclCommGetUniqueId(lone, &forged), ncclInvalidUsage, "ncclCommGrow");
    ncclComm_t member = nullptr;
    ncclComm_t newcomer = nullptr;
    constexpr size_t kWithinTheSecret = 50;
    forged.internal[kWithinTheSecret] ^= 1;
    EXPECT_ERROR(ncclCommGrow(nullptr, 2, &forged, 1, &newcomer, nullptr), ncclInvalidUsage, "secret");
    EXPECT_ERROR(ncclCommGrow(nullptr, 2, &id, 0, &newcomer, nullptr), ncclInvalidArgument, "rank 0");
    EXPECT_ERROR(ncclCommGrow(nullptr, 2, &id, 2, &newcomer, nullptr), ncclInvalidArgument, "rank 2");

    ncclConfig_t config = config_with_blocking(0);
    EXPECT_EQ(ncclCommGrow(lone, 2, &id, -1, &member, &config), ncclInProgress);
    EXPECT_EQ(state_of(member), ncclInProgress);
    EXPECT_OK(ncclCommGrow(nullptr, 2, &id, 1, &newcomer, nullptr));
    EXPECT_OK(settle(ncclInProgress, member));

    ncclComm_t again = nullptr;
    EXPECT_ERROR(ncclCommGrow(lone, 2, &id, -1, &again, nullptr), ncclInvalidArgument, "uniqueId", "already");
    EXPECT_ERROR(ncclCommGrow(member, 3, &id, -1, &again, nullptr), ncclInvalidArgument,
                 "another communicator");
    EXPECT_ERROR(ncclCommGrow(nullptr, 2, &id, 1, &again, nullptr), ncclRemoteError, "is over");
    for (ncclComm_t comm : {lone, member, newcomer}) EXPECT_OK(ncclCommDestroy(comm));
  });
}

TEST(Grow, EndsWhenItsParentIsAborted) {
  run({.ranks = 1}, [](Rank& me) {
    ncclUniqueId id;
    ASSERT_OK(ncclCommGetUniqueId(me.comm, &id));
    ncclConfig_t config = config_with_blocking(0);
    ncclComm_t child = nullptr;
    EXPECT_EQ(ncclCommGrow(me.comm, 2, &id, -1, &child, &config), ncclInProgress);
    me.abort();
    EXPECT_ERROR(state_of(child), ncclInvalidUsage, "aborted");
    EXPECT_OK(ncclCommDestroy(child));
  });
}

TEST(Grow, NamesAMemberThatDiesToTheNewcomerToo) {
  const SharedIds id;
  run({.ranks = 3, .killed = {1}}, [&](Rank& me) {
    Member old;
    ASSERT_OK(ncclCommSplit(me.comm, me.rank < 2 ? 0 : NCCL_SPLIT_NOCOLOR, 0, &old.comm, nullptr));
    if (me.rank == 0) {
      EXPECT_OK(ncclCommGetUniqueId(old.comm, id.get()));
    }
    me.meet();
    ncclConfig_t config = config_with_blocking(0);
    ncclComm_t child = nullptr;
    if (me.rank != 1) {
      EXPECT_EQ(ncclCommGrow(old.comm, 3, id.get(), me.rank == 2 ? 2 : -1, &child, &config), ncclInProgress);
    }
    me.meet();
    if (me.rank == 1) me.die();
    EXPECT_ERROR(settle(ncclInProgress, child), ncclRemoteError, "rank 1");
    for (ncclComm_t comm : {old.comm, child}) EXPECT_OK(ncclCommDestroy(comm));
  });
}

TEST(Revoke, EndsWorkAndLeavesAParentForChildren) {
  run({.route = Route::sockets}, [](Rank& me) {
    check(me);
    Operation stuck(me, {.kind = Kind::recv, .root = 1 - me.rank});
    const Stream stream;
    EXPECT_OK(stuck.issue(stream.get()));
    me.meet();
    if (me.rank == 1) {
      EXPECT_ERROR(stream.wait(me), ncclRemoteError, "rank 0");
    }
    EXPECT_OK(ncclCommRevoke(me.comm, NCCL_REVOKE_DEFAULT));
    EXPECT_NE(stream.wait(), ncclTimeout);
    EXPECT_OK(state_of(me.comm));
    EXPECT_ERROR(Operation(me, {}).issue(), ncclInvalidUsage, "revoked");
    EXPECT_ERROR(ncclCommRevoke(me.comm, NCCL_REVOKE_DEFAULT), ncclInvalidArgument, "revoked");
    EXPECT_ERROR(ncclCommFinalize(me.comm), ncclInvalidArgument, "revoked");
    Member child{nullptr, me.rank, 2};
    ASSERT_OK(ncclCommSplit(me.comm, 0, 0, &child.comm, nullptr));
    use_and_destroy(child);
  });
}

TEST(Revoke, ClearsTheErrorOfAFailedDivision) {
  launch({.killed = {1}}, [](Rank& me) {
    join_without_blocking(me);
    ncclComm_t child = nullptr;
    if (me.rank == 0) {
      EXPECT_EQ(ncclCommSplit(me.comm, 0, 0, &child, nullptr), ncclInProgress);
    }
    me.meet();
    if (me.rank == 1) me.die();
    EXPECT_ERROR(settle(ncclInProgress, me.comm), ncclRemoteError, "rank 1");
    EXPECT_OK(ncclCommRevoke(me.comm, NCCL_REVOKE_DEFAULT));
    EXPECT_OK(state_of(me.comm));
    me.destroy();
  });
}

TEST(Revoke, FailsOnlyThePeersThatNeedMoreOfTheRank) {
  run({.ranks = 6}, [](Rank& me) {
    if (me.rank == 0) {
      EXPECT_OK(ncclCommRevoke(me.comm, NCCL_REVOKE_DEFAULT));
    }
    me.meet();
    if (me.rank == 1) check(me, {.kind = Kind::send, .root = 2});
    if (me.rank == 2) check(me, {.kind = Kind::recv, .root = 1});
    me.meet();
    // Rank 3 has no connection to rank 0 yet.
    if (me.rank == 3) {
      EXPECT_ERROR(Operation(me, {.kind = Kind::recv, .root = 0}).issue(), ncclRemoteError, "rank 0",
                   "revoked");
    }
    me.meet();
  });
}

TEST(Recovery, AScalableInitAndItsChildrenLeaveNothingBehind) {
  const SharedIds ids;
  launch({.ranks = 3}, [&](Rank& me) {
    const auto cycle = [&] {
      if (me.rank > 0) {
        EXPECT_OK(ncclGetUniqueId(&ids.get()[me.rank - 1]));
      }
      me.meet();
      ASSERT_OK(ncclCommInitRankScalable(&me.comm, 3, me.rank, 2, ids.get(), nullptr));
      Member child{nullptr, me.rank, 3};
      ASSERT_OK(ncclCommSplit(me.comm, 0, 0, &child.comm, nullptr));
      ncclUniqueId unused;
      if (me.rank == 1) {
        EXPECT_OK(ncclCommGetUniqueId(child.comm, &unused));
      }
      use_and_destroy(child);
      me.destroy();
    };
    cycle();  // It also makes what lasts as long as the process.
    const Resources warm = Resources::held();
    for (int i = 0; i < 4; ++i) cycle();
    EXPECT_TRUE(eventually([&] { return Resources::held().within(warm); })) << Resources::held();
  });
}

TEST(Recovery, BadArgumentsAreNamedAndChangeNothing) {
  run({.ranks = 3}, [](Rank& me) {
    Member child;
    ncclComm_t* out = &child.comm;
    ncclUniqueId id{};
    ncclConfig_t bad = config_with_blocking(2);
    const std::string self = std::to_string(me.rank);
    int other = (me.rank + 1) % 3;
    constexpr ncclResult_t kBad = ncclInvalidArgument;
    EXPECT_ERROR(ncclCommSplit(nullptr, 0, 0, out, nullptr), kBad, "comm", "NULL");
    EXPECT_ERROR(ncclCommSplit(me.comm, 0, 0, nullptr, nullptr), kBad, "newcomm", "NULL");
    EXPECT_ERROR(ncclCommSplit(me.comm, -2, 0, out, nullptr), kBad, "color -2");
    EXPECT_ERROR(ncclCommSplit(me.comm, 0, 0, out, &bad), kBad, "blocking 2");
    EXPECT_ERROR(ncclCommShrink(me.comm, nullptr, 1, out, nullptr, 0), kBad, "excludeRanksList", "NULL");
    EXPECT_ERROR(ncclCommShrink(me.comm, &other, 0, out, nullptr, 0), kBad, "excludeRanksCount 0");
    EXPECT_ERROR(ncclCommShrink(me.comm, &other, 1, out, &bad, NCCL_SHRINK_ABORT), kBad, "blocking 2");
    EXPECT_ERROR(shrink(me.comm, {other, 3}, child, NCCL_SHRINK_ABORT), kBad, "excludeRanksList[1] is 3");
    EXPECT_ERROR(shrink(me.comm, {me.rank}, child), kBad, "excludeRanksList[0] is " + self, "caller");
    EXPECT_ERROR(shrink(me.comm, {other, other}, child), kBad, "excludeRanksList[1]", "already");
    EXPECT_ERROR(shrink(me.comm, {other}, child, 2), kBad, "shrinkFlags 2");
    EXPECT_ERROR(ncclCommGetUniqueId(me.comm, nullptr), kBad, "uniqueId", "NULL");
    EXPECT_ERROR(ncclCommGrow(me.comm, 3, nullptr, -1, out, nullptr), kBad, "nRanks 3");
    EXPECT_ERROR(ncclCommGrow(me.comm, 4, nullptr, 0, out, nullptr), kBad, "rank 0", "-1");
    EXPECT_ERROR(ncclCommGrow(nullptr, 4, nullptr, 3, out, nullptr), kBad, "uniqueId", "NULL");
    EXPECT_ERROR(ncclCommGrow(nullptr, 4, &id, 3, out, nullptr), kBad, "uniqueId");
    EXPECT_ERROR(ncclCommRevoke(me.comm, 1), kBad, "revokeFlags 1");
    EXPECT_OK(ncclCommRevoke(nullptr, NCCL_REVOKE_DEFAULT));
    EXPECT_ERROR(ncclCommInitRankScalable(out, 2, 2, 1, &id, nullptr), kBad, "myrank 2");
    EXPECT_ERROR(ncclCommInitRankScalable(out, 2, 0, 3, &id, nullptr), kBad, "nId 3");
    EXPECT_ERROR(ncclCommInitRankScalable(out, 2, 0, 1, nullptr, nullptr), kBad, "commIds", "NULL");
    EXPECT_ERROR(ncclCommInitRankScalable(out, 2, 0, 1, &id, nullptr), kBad, "commIds[0]");
    id = me.share_id();
    EXPECT_ERROR(ncclCommGrow(nullptr, 4, &id, 3, out, nullptr), kBad, "uniqueId", "ncclCommGetUniqueId");

    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(ncclCommSplit(me.comm, 0, 0, out, nullptr));
    EXPECT_ERROR(ncclCommRevoke(me.comm, 1), kBad);
    EXPECT_ERROR(ncclGroupEnd(), kBad, "revokeFlags 1");
    EXPECT_EQ(child.comm, nullptr);
    check(me);
    EXPECT_OK(ncclCommFinalize(me.comm));
    EXPECT_ERROR(ncclCommSplit(me.comm, 0, 0, out, nullptr), ncclInvalidUsage, "finalized");
    EXPECT_ERROR(ncclCommRevoke(me.comm, NCCL_REVOKE_DEFAULT), kBad, "finalized");
  });
}

}  // namespace
}  // namespace weft::test
