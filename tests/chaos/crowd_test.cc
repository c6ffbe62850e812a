// Jobs with more ranks than one level of a tree holds. In that of 12, ranks 9 to 11 are below rank 1.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <weft.h>

#include <thread>

#include "chaos/process_tools.h"
#include "support/cluster.h"
#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

constexpr int kCrowd = 12;

ncclResult_t begin_init(Rank& me, const ncclUniqueId& id) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return ncclCommInitRankConfig(&me.comm, me.size, id, me.rank, &config);
}

ncclResult_t shrink_without(const Member& parent, std::vector<int> ranks, ncclComm_t& child) {
  return ncclCommShrink(parent.comm, ranks.data(), static_cast<int>(ranks.size()), &child, nullptr,
                        NCCL_SHRINK_DEFAULT);
}

bool has_a_connection() {
  for (int descriptor = 0; descriptor < 64; ++descriptor) {
    tcp_info info{};
    socklen_t size = sizeof info;
    if (getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
        info.tcpi_state == TCP_ESTABLISHED)
      return true;
  }
  return false;
}

std::string rank_text(int rank) { return "rank " + std::to_string(rank); }

TEST(Crowd, NamesASponsorOrAFollowerThatDiesWhileTheLastRankIsAwaited) {
  using namespace std::chrono_literals;
  for (const int victim : {1, 10}) {
    launch({.ranks = kCrowd, .settings = {{"WEFT_INIT_TIMEOUT", "15"}}, .killed = {victim}}, [&](Rank& me) {
      const ncclUniqueId id = me.share_id();
      // On a busy machine they may come in another order, or the victim not at all. It is named all the same.
      for (const auto& [first, last] : {std::pair(1, 1), {0, 7}, {8, 10}}) {
        if (me.rank >= first && me.rank <= last && me.comm == nullptr) {
          EXPECT_EQ(begin_init(me, id), ncclInProgress);
          EXPECT_TRUE(eventually(has_a_connection));
        }
        me.meet();
        std::this_thread::sleep_for(50ms);
      }
      if (me.rank == victim) me.die();
      if (me.comm == nullptr) return;
      const ncclResult_t result = settle(ncclInProgress, me.comm);
      EXPECT_ERROR(result, result == ncclTimeout ? ncclTimeout : ncclRemoteError, rank_text(victim));
      me.abort();
    });
  }
}

TEST(Crowd, AllHearWhoNeverCame) {
  launch({.ranks = kCrowd, .settings = {{"WEFT_INIT_TIMEOUT", "2"}}}, [](Rank& me) {
    EXPECT_ERROR(ncclCommInitRank(&me.comm, kCrowd + 1, me.share_id(), me.rank), ncclTimeout, "1 of 13",
                 "rank 12");
  });
}

TEST(Crowd, ShrinksPastTheDeadAtEveryLevel) {
  run({.ranks = kCrowd, .killed = {1, 11}}, [](Rank& me) {
    me.meet();
    if (me.rank == 1 || me.rank == 11) me.die();
    EXPECT_TRUE(eventually([&] { return state_of(me.comm) == ncclRemoteError; }));
    Member child{nullptr, std::max(me.rank - 1, 0), kCrowd - 2};
    EXPECT_ERROR(shrink_without(me, {11}, child.comm), ncclRemoteError, "rank 1");
    // The usher above rank 11 finds it although its own rank does not ask.
    if (me.rank != 2) {
      EXPECT_ERROR(shrink_without(me, {1}, child.comm), ncclRemoteError, "rank 11");
    }
    ASSERT_OK(shrink_without(me, {1, 11}, child.comm));
    me.abort();
    check(child);
    EXPECT_OK(ncclCommDestroy(child.comm));
  });
}

TEST(Crowd, SplitsThoughRanksThatPassItOnLeaveAtOnce) {
  run({.ranks = kCrowd}, [](Rank& me) {
    Member child{nullptr, kCrowd - 1 - me.rank, kCrowd - 2};
    ASSERT_OK(ncclCommSplit(me.comm, me.rank < 2 ? NCCL_SPLIT_NOCOLOR : 5, -me.rank, &child.comm, nullptr));
    me.destroy();
    if (me.rank >= 2) check(child);
    EXPECT_OK(ncclCommDestroy(child.comm));
  });
}

TEST(Crowd, NamesAStoppedRankAndNotThoseBelowIt) {
  const Shared<pid_t> stopped;
  const Shared<std::atomic<int>> still_calling;
  run({.ranks = kCrowd, .settings = {{"NCCL_NO_CACHE", "WEFT_INIT_TIMEOUT"}}}, [&](Rank& me) {
    if (me.rank == 1) {
      *stopped = getpid();
      *still_calling = kCrowd - 1;
    }
    me.meet();
    if (me.rank == 1) return me.meet();
    stop_process(*stopped);
    // In the order of its ranks the crowd has the same tree without the last.
    if (me.rank != kCrowd - 1) {
      setenv("WEFT_INIT_TIMEOUT", "1", 1);
      ncclComm_t child = nullptr;
      EXPECT_ERROR(shrink_without(me, {kCrowd - 1}, child), ncclTimeout, "rank 1");
    }
    if (me.rank == 0) {
      EXPECT_ERROR(ncclTimeout, ncclTimeout,
                   "rank 1 (and perhaps 2 whose word goes by way of it) did not call");
    }
    if (--*still_calling == 0) kill(*stopped, SIGCONT);
    me.meet();
  });
}

TEST(Crowd, NamesARankThatHasLeftBeforeAChoreOrAGrow) {
  for (const int leaver : {1, 11}) {
    run({.ranks = kCrowd}, [&](Rank& me) {
      if (me.rank == leaver) me.destroy();
      me.meet();
      if (me.rank == leaver) return;
      ncclUniqueId id;
      ncclComm_t child = nullptr;
      if (me.rank == 6) {  // It is no neighbour of either.
        EXPECT_OK(ncclCommGetUniqueId(me.comm, &id));
      }
      me.meet();
      if (me.rank == 6 || me.rank == leaver - 1) {
        EXPECT_ERROR(ncclCommGrow(me.comm, kCrowd + 1, nullptr, -1, &child, nullptr), ncclRemoteError);
      }
      if (me.rank == 6) {
        EXPECT_ERROR(ncclRemoteError, ncclRemoteError, rank_text(leaver));
      }
      me.meet();
      EXPECT_ERROR(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM), ncclRemoteError, rank_text(leaver));
      me.meet();
    });
  }
}

TEST(LargeCrowd, HoldsDescriptorsOnlyForThePeersThatItUses) {
  constexpr int kRanks = 64;
  const Cluster cluster(4);
  launch({.ranks = kRanks, .prepare = [&](int rank) { cluster.enter(rank / 16); }}, [](Rank& me) {
    const size_t at_start = Resources::held().descriptors;
    me.comm = me.connect().comm;
    ncclComm_t child = nullptr;
    ASSERT_OK(ncclCommSplit(me.comm, 0, 0, &child, nullptr));
    EXPECT_OK(ncclCommDestroy(child));
    ASSERT_OK(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM));
    ASSERT_OK(ncclCommResume(me.comm));
    EXPECT_TRUE(eventually([&] { return Resources::held().descriptors < at_start + kRanks * 3 / 4; }))
        << Resources::held();
    me.meet();
    me.destroy();
  });
}

}  // namespace
}  // namespace weft::test
