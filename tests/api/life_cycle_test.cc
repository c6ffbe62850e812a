// Making, querying and ending communicators, and what they cost while they live.
#include <gtest/gtest.h>
#include <malloc.h>
#include <weft.h>

#include <cstring>
#include <set>
#include <thread>

#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

TEST(Library, GivesItsVersionAndATextForEachResult) {
  run_alone([] {
    int version = 0;
    EXPECT_OK(ncclGetVersion(&version));
    EXPECT_EQ(version, NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH));
    EXPECT_EQ(version, NCCL_VERSION_CODE);
    std::set<std::string> texts;
    for (int code = 0; code <= ncclNumResults; ++code) {
      const char* text = ncclGetErrorString(static_cast<ncclResult_t>(code));
      ASSERT_NE(text, nullptr);
      EXPECT_TRUE(texts.insert(text).second) << code << " repeats '" << text << "'";
    }
  });
}

TEST(Library, GivesTheThreadsLastErrorOrElseTheProcesses) {
  run_alone([] {
    EXPECT_STREQ(ncclGetLastError(nullptr), "");
    EXPECT_ERROR(ncclGetVersion(nullptr), ncclInvalidArgument, "version", "NULL");
    const std::string mine = ncclGetLastError(nullptr);
    std::thread([&] {
      EXPECT_EQ(ncclGetLastError(nullptr), mine);
      EXPECT_ERROR(ncclGetUniqueId(nullptr), ncclInvalidArgument, "uniqueId", "NULL");
    }).join();
    EXPECT_EQ(ncclGetLastError(nullptr), mine);
  });
}

TEST(Communicators, AnswerQueries) {
  run({.ranks = 3}, [](Rank& me) {
    int answer = -2;
    EXPECT_OK(ncclCommCount(me.comm, &answer));
    EXPECT_EQ(answer, me.size);
    EXPECT_OK(ncclCommUserRank(me.comm, &answer));
    EXPECT_EQ(answer, me.rank);
    EXPECT_OK(ncclCommCuDevice(me.comm, &answer));
    EXPECT_EQ(answer, device_of_rank(me.rank));
    ncclResult_t state = ncclInternalError;
    EXPECT_OK(ncclCommGetAsyncError(me.comm, &state));
    EXPECT_EQ(state, ncclSuccess);
    me.meet();
  });
}

TEST(Communicators, NeedNotIncludeTheProcessThatMadeTheId) {
  launch({.ranks = 3}, [](Rank& me) {
    const ncclUniqueId id = me.share_id();
    if (me.rank == 0) return;
    Member member{nullptr, 2 - me.rank, 2};
    ASSERT_OK(ncclCommInitRank(&member.comm, member.size, id, member.rank));
    check(member);
    EXPECT_OK(ncclCommDestroy(member.comm));
  });
}

TEST(Communicators, WorkSideBySideOnSeveralThreads) {
  for (const Route route : {Route::shared_memory, Route::sockets}) {
    launch({.route = route}, [](Rank& me) {
      std::array<std::thread, 3> threads;
      uint64_t seed = 0;
      for (std::thread& thread : threads) {
        thread = std::thread([member = me.connect(), own_seed = ++seed] {
          check_every_collective(member, {3, 50'021}, Memory::heap, own_seed);
          EXPECT_OK(ncclCommDestroy(member.comm));
        });
      }
      for (std::thread& thread : threads) thread.join();
    });
  }
}

TEST(Communicators, AreFinalizedOnlyOnce) {
  run({}, [](Rank& me) {
    check(me);
    EXPECT_OK(ncclCommFinalize(me.comm));
    EXPECT_ERROR(ncclCommFinalize(me.comm), ncclInvalidArgument);
    EXPECT_TRUE(failed(Operation(me, {}).issue()));
  });
}

TEST(Communicators, EndingNullSucceeds) {
  run_alone([] {
    for (const auto end : {ncclCommFinalize, ncclCommDestroy, ncclCommAbort}) EXPECT_OK(end(nullptr));
  });
}

TEST(Communicators, AreDestroyedWithoutWaitingForPeers) {
  for (const Route route : kRoutes) {
    run({.ranks = 3, .route = route}, [](Rank& me) {
      check(me);
      for (int turn = 0; turn < me.size; ++turn) {
        if (turn == me.rank) me.destroy();
        me.meet();
      }
    });
  }
}

// The config is given on the heap with no byte to spare, so that a sanitizer sees a read past its size.
void expect_config_to_work(Rank& me, ncclConfig_t config, size_t size) {
  config.size = size;
  Bytes given(size, std::byte{0xff});
  std::memcpy(given.data(), &config, std::min(size, sizeof config));
  ASSERT_OK(ncclCommInitRankConfig(&me.comm, me.size, me.share_id(), me.rank,
                                   reinterpret_cast<ncclConfig_t*>(given.data())));
  check(me);
  me.destroy();
}

TEST(Config, MayBeAbsentOlderOrNewer) {
  launch({}, [](Rank& me) {
    ASSERT_OK(ncclCommInitRankConfig(&me.comm, me.size, me.share_id(), me.rank, nullptr));
    check(me);
    me.destroy();

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    expect_config_to_work(me, config, sizeof config);
    config.blocking = 1;
    config.commName = "tensor parallel";
    config.minCTAs = 2;
    config.maxCTAs = 4;
    config.version = NCCL_VERSION(2, 40, 0);
    expect_config_to_work(me, config, sizeof config + 64);
    config.version = NCCL_VERSION(2, 17, 1);
    expect_config_to_work(me, config, offsetof(ncclConfig_t, splitShare));
    config.maxP2pPeers = -5;  // Padding, to a caller of that version.
    expect_config_to_work(me, config, sizeof config);
  });
}

TEST(CommId, ReplacesTheIdForOneCommunicatorAfterAnother) {
  for (const char* secret : {"", "open sesame"}) {
    const std::string address = free_loopback_address();
    launch({.ranks = 3, .settings = {{"NCCL_COMM_ID", address.c_str()}, {"WEFT_JOB_SECRET", secret}}},
           [](Rank& me) {
             for (int late = 0; late < 2; ++late) {
               ncclUniqueId id;
               ASSERT_OK(ncclGetUniqueId(&id));
               if (me.rank == late) std::this_thread::sleep_for(100ms);
               ASSERT_OK(ncclCommInitRank(&me.comm, me.size, id, me.rank));
               check(me);
               me.destroy();
             }
           });
  }
}

TEST(CommId, AWrongSecretDoesNotGetIn) {
  const std::string address = free_loopback_address();
  launch({.ranks = 3,
          .settings = {{"NCCL_COMM_ID", address.c_str()}, {"WEFT_INIT_TIMEOUT", "1"}},
          .prepare = [](int rank) { setenv("WEFT_JOB_SECRET", rank == 2 ? "wrong" : "right", 1); }},
         [](Rank& me) {
           ncclUniqueId id;
           ASSERT_OK(ncclGetUniqueId(&id));
           me.meet();
           const ncclResult_t result = ncclCommInitRank(&me.comm, me.size, id, me.rank);
           EXPECT_TRUE(me.rank == 0 ? failed(result, ncclTimeout, {"2"}) : failed(result));
         });
}

// Releases that happen in the background may still be under way at both readings.
void expect_nothing_to_leak(Rank& me, int cycles, const std::function<void()>& cycle) {
  cycle();
  me.meet();
  std::this_thread::sleep_for(100ms);
  const Resources warm = Resources::held();
  for (int i = 0; i < cycles; ++i) cycle();
  me.meet();
  EXPECT_TRUE(eventually([&] { return Resources::held().within(warm); }))
      << Resources::held() << ", up from " << warm;
}

void use_once(Rank& me, ncclResult_t (*end)(ncclComm_t)) {
  me.comm = me.connect().comm;
  check(me, {.count = 50'000});
  check(me, {.kind = Kind::all_to_all, .count = 50'000, .memory = Memory::registered});
  const Stream stream;
  EXPECT_OK(weftBarrier(me.comm, stream.get()));
  EXPECT_OK(stream.wait(me));
  me.meet();
  EXPECT_OK(end(me.comm));
}

void expect_destroy_and_abort_to_release(Route route, int cycles) {
  launch({.ranks = 3, .route = route}, [&](Rank& me) {
    expect_nothing_to_leak(me, cycles, [&] {
      use_once(me, ncclCommDestroy);
      use_once(me, ncclCommAbort);
    });
    EXPECT_TRUE(eventually([] { return link_memory_bytes() == 0; }));
  });
}

TEST(Briefly, DestroyAndAbortReleaseEverything) { expect_destroy_and_abort_to_release(Route::mixed, 1); }

TEST(Resources, ReturnAfterDestroyAndAbort) {
  for (const Route route : kRoutes) expect_destroy_and_abort_to_release(route, 3);
}

TEST(Resources, ReturnAfterFailedInits) {
  launch({}, [](Rank& me) {
    expect_nothing_to_leak(me, 4, [&] {
      EXPECT_ERROR(ncclCommInitRank(&me.comm, 2, me.share_id(), 1), ncclInvalidUsage);
      EXPECT_ERROR(ncclCommInitRank(&me.comm, 2 + me.rank, me.share_id(), me.rank), ncclInvalidUsage);
    });
  });
  launch({.ranks = 1, .settings = {{"WEFT_INIT_TIMEOUT", "1"}}}, [](Rank& me) {
    expect_nothing_to_leak(
        me, 1, [&] { EXPECT_ERROR(ncclCommInitRank(&me.comm, 2, me.share_id(), 0), ncclTimeout); });
  });
}

TEST(Resources, OfFreedMemoryReturnWhileTheCommunicatorLives) {
  run({}, [](Rank& me) {
    // A peer may keep a bounded number of stale mappings, so the count only has to stop growing.
    expect_nothing_to_leak(me, 1, [&] {
      for (int i = 0; i < 100; ++i) check(me, {.count = 50'000, .memory = Memory::registered});
      check(me);
    });
  });
}

TEST(OnHostLinkMemory, AppearsOnFirstUseAndDoesNotGrowWithMessages) {
  run({.ranks = 3}, [](Rank& me) {
    EXPECT_EQ(link_memory_bytes(), 0U);
    me.meet();
    const auto exchange = [&](size_t count) {
      if (me.rank == 2) return;
      check_group({{me, {.kind = Kind::send, .count = count, .root = 1 - me.rank}},
                   {me, {.kind = Kind::recv, .count = count, .root = 1 - me.rank}}});
    };
    exchange(1);
    const size_t after_first_use = link_memory_bytes();
    EXPECT_EQ(after_first_use > 0, me.rank != 2);
    EXPECT_LE(after_first_use, size_t{4} << 20);
    exchange(4 << 20);
    EXPECT_EQ(link_memory_bytes(), after_first_use);
    me.meet();
  });
  run({}, [](Rank& me) {
    check(me, {.count = 1});
    const size_t after_first_use = link_memory_bytes();
    check(me, {.count = 4 << 20});
    EXPECT_EQ(link_memory_bytes(), after_first_use);
  });
}

TEST(OnHostLargeFootprint, AOneRankCommunicatorHoldsUnderOneMebibyte) {
  run({.ranks = 1}, [](Rank& me) {
    std::array<Member, 16> members;
    const size_t before = resident_bytes();
    for (Member& member : members) {
      member = me.connect();
      check(member);
    }
    EXPECT_LT(resident_bytes(), before + (members.size() << 20));
    for (const Member& member : members) EXPECT_OK(ncclCommDestroy(member.comm));
  });
}

TEST(OnHostLargeFootprint, DoesNotGrowOverManyCommunicators) {
  for (const Route route : {Route::shared_memory, Route::sockets}) {
    launch({.route = route, .prepare = [](int) { mallopt(M_ARENA_MAX, 1); }}, [](Rank& me) {
      constexpr size_t kCycles = 40;
      for (int i = 0; i < 3; ++i) use_once(me, ncclCommDestroy);
      const size_t mappings = mapping_count();
      const size_t resident = resident_bytes();
      for (size_t i = 0; i < kCycles; ++i) use_once(me, ncclCommDestroy);
      // The C library keeps a few stacks and some freed memory; a leak adds something in every cycle.
      EXPECT_LT(mapping_count(), mappings + kCycles / 2);
      EXPECT_LT(resident_bytes(), resident + (size_t{4} << 20));
    });
  }
}

TEST(OnHostLargeFootprint, WaitingAndIdleRanksUseLittleProcessorTime) {
  for (const Route route : {Route::shared_memory, Route::sockets}) {
    run({.route = route}, [](Rank& me) {
      check(me);
      me.meet();
      if (me.rank == 0) {
        EXPECT_LT(core_share_during([&] { check(me); }), 0.05) << "while waiting";
      } else {
        EXPECT_LT(core_share_during([] { std::this_thread::sleep_for(1s); }), 0.01) << "while idle";
        check(me);
      }
    });
  }
}

}  // namespace
}  // namespace weft::test
