// Suspending, resuming, and the statistics of memory.
#include <gtest/gtest.h>

#include "api/window.h"
#include "support/process.h"

namespace weft::test {
namespace {

uint64_t statistic(const Member& member, ncclCommMemStat_t which) {
  uint64_t value = UINT64_MAX;
  EXPECT_OK(ncclCommMemStats(member.comm, which, &value));
  return value;
}

void exchange_with_neighbours(const Member& me, size_t count) {
  check_group({{me, {.kind = Kind::send, .count = count, .root = (me.rank + 1) % me.size}},
               {me, {.kind = Kind::recv, .count = count, .root = (me.rank + me.size - 1) % me.size}}});
}

TEST(Suspend, GivesBackTheLinksAndResumeGoesOn) {
  const auto body = [](Rank& me) {
    const Window window(me, 2);
    const int next = (me.rank + 1) % me.size;
    for (int round = 0; round < 2; ++round) {
      check(me, {.count = 50'000, .memory = Memory::registered});
      exchange_with_neighbours(me, 50'000);
      ASSERT_OK(signal_to(me, next));
      me.meet();
      EXPECT_GT(statistic(me, ncclStatGpuMemSuspend), 0U);
      EXPECT_EQ(statistic(me, ncclStatGpuMemSuspended), 0U);
      const Resources before = Resources::held();
      me.meet();

      ASSERT_OK(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM));
      EXPECT_EQ(statistic(me, ncclStatGpuMemSuspend), 0U);
      EXPECT_EQ(statistic(me, ncclStatGpuMemSuspended), 1U);
      EXPECT_GT(statistic(me, ncclStatGpuMemPersist), 0U);
      EXPECT_EQ(statistic(me, ncclStatGpuMemTotal), statistic(me, ncclStatGpuMemPersist));
      // UCX closes in the background.
      EXPECT_TRUE(eventually([&] { return !before.within(Resources::held()); })) << before;
      me.meet();

      ASSERT_OK(ncclCommResume(me.comm));
      EXPECT_EQ(statistic(me, ncclStatGpuMemSuspended), 0U);
      ASSERT_OK(wait_for(me, (me.rank + me.size - 1) % me.size));
    }
    check_every_collective(me, {1000});
    exchange_with_neighbours(me, 3);
  };
  run({.ranks = 3, .route = Route::mixed}, body);
  run({.hosting = Hosting::threads}, body);
}

TEST(OnHostSuspend, TheStatisticsAreWhatTheProcessHasMapped) {
  run({.ranks = 3, .device = Device::host}, [](Rank& me) {
    Operation operation(me, {.kind = Kind::all_gather, .count = 500'000});
    ASSERT_OK(operation.issue());
    constexpr size_t kOutbox = 512 << 10;
    const size_t resident = resident_bytes();
    const uint64_t held = statistic(me, ncclStatGpuMemSuspend);
    EXPECT_GE(held, link_memory_bytes() / 2 + kOutbox);
    EXPECT_LT(held, link_memory_bytes() / 2 + 2 * kOutbox);  // With any scratch.
    ASSERT_OK(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM));
    EXPECT_EQ(link_memory_bytes(), 0U);
    EXPECT_EQ(statistic(me, ncclStatGpuMemTotal), 0U);
    EXPECT_LT(resident_bytes(), resident);
  });
}

TEST(Suspend, WaitsForQueuedCallsAndKeepsASendThatIsStillUnread) {
  run({}, [](Rank& me) {
    exchange_with_neighbours(me, 1);
    Operation transfer(me, {.kind = me.rank == 0 ? Kind::send : Kind::recv, .count = 5, .root = 1 - me.rank});
    if (me.rank == 0) {
      ASSERT_OK(transfer.issue());
    }
    const Stream stream;
    Operation queued(me, {.count = 100'000});
    ASSERT_OK(queued.issue(stream.get()));
    ASSERT_OK(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM));
    ASSERT_OK(stream.wait(me));
    queued.verify();
    ASSERT_OK(ncclCommResume(me.comm));
    if (me.rank == 1) {
      ASSERT_OK(transfer.issue());
      transfer.verify();
    }
    check(me);
  });
}

TEST(Suspend, OneThreadDrivesBothRanks) {
  launch({.ranks = 1}, [](Rank&) {
    const std::array ranks = local_pair();
    check_group({{ranks[0], {}}, {ranks[1], {}}});
    ncclGroupStart();
    for (const Member& member : ranks) EXPECT_OK(ncclCommSuspend(member.comm, NCCL_SUSPEND_MEM));
    ASSERT_OK(ncclGroupEnd());
    EXPECT_EQ(statistic(ranks[1], ncclStatGpuMemSuspend), 0U);
    ncclGroupStart();
    for (const Member& member : ranks) EXPECT_OK(ncclCommResume(member.comm));
    ASSERT_OK(ncclGroupEnd());
    check_group({{ranks[0], {}}, {ranks[1], {}}});
    for (const Member& member : ranks) EXPECT_OK(ncclCommDestroy(member.comm));
  });
}

TEST(Suspend, OfANonBlockingCommunicatorIsPolled) {
  launch({.route = Route::sockets}, [](Rank& me) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    const ncclResult_t joining = ncclCommInitRankConfig(&me.comm, me.size, me.share_id(), me.rank, &config);
    ASSERT_OK(settle(joining, me.comm));
    for (int round = 0; round < 2; ++round) {
      Operation operation(me, {});
      ASSERT_OK(finish(settle(operation.issue(usual_stream(me)), me.comm), me));
      operation.verify();
      if (me.rank == 1) me.meet();
      EXPECT_EQ(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM), ncclInProgress);
      if (me.rank == 0) {
        EXPECT_ERROR(ncclCommResume(me.comm), ncclInvalidArgument, "in progress");
        me.meet();
      }
      ASSERT_OK(settle(ncclInProgress, me.comm));
      EXPECT_EQ(statistic(me, ncclStatGpuMemSuspend), 0U);
      ASSERT_OK(settle(ncclCommResume(me.comm), me.comm));
    }
    me.destroy();
  });
}

TEST(Suspend, MisuseIsNamed) {
  run({.ranks = 1}, [](Rank& me) {
    uint64_t value = 0;
    const Window window(me, 1);
    ncclWindow_t another = nullptr;
    EXPECT_ERROR(ncclCommMemStats(me.comm, ncclStatGpuMemTotal, nullptr), ncclInvalidArgument, "value");
    const auto with_number = reinterpret_cast<ncclResult_t (*)(ncclComm_t, int, uint64_t*)>(
        reinterpret_cast<void*>(ncclCommMemStats));
    EXPECT_ERROR(with_number(me.comm, 4, &value), ncclInvalidArgument, "stat 4");
    EXPECT_ERROR(ncclCommSuspend(me.comm, 3), ncclInvalidArgument, "flags 0x3");
    EXPECT_OK(ncclCommSuspend(me.comm, 0));
    EXPECT_ERROR(ncclCommResume(me.comm), ncclInvalidUsage, "not suspended");
    ncclGroupStart();
    EXPECT_OK(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM));
    EXPECT_ERROR(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM), ncclInvalidUsage, "group");
    EXPECT_TRUE(failed(ncclGroupEnd()));

    ASSERT_OK(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM));
    EXPECT_ERROR(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM), ncclInvalidUsage, "suspended");
    EXPECT_ERROR(Operation(me, {}).issue(), ncclInvalidUsage, "suspended");
    EXPECT_ERROR(window.put(window.data(), 1, 0), ncclInvalidUsage, "suspended");
    EXPECT_ERROR(wait_for(me, 0), ncclInvalidUsage, "suspended");
    EXPECT_ERROR(ncclCommWindowRegister(me.comm, window.data(), 4, &another, 0), ncclInvalidUsage,
                 "suspended");
    EXPECT_OK(state_of(me.comm));
  });
}

}  // namespace
}  // namespace weft::test
