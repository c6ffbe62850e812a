// A rank that runs out of descriptors, at each point where it can.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <thread>

#include "base/memory.h"
#include "chaos/process_tools.h"
#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

// Returns the limit.
rlim_t leave_free(int descriptors) {
  std::vector<Fd> taken(descriptors + 1);
  for (Fd& one : taken) one = Fd(open("/dev/null", O_RDONLY));
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = taken.back().get();
  EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  return limit.rlim_cur;
}

// For the sanitizers and the test's own checks.
void lift_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void expect_limit_named(rlim_t limit) {
  EXPECT_THAT(ncclGetLastError(nullptr),
              testing::HasSubstr(fmt::format("the limit is {}: raise it with ulimit -n", limit)));
}

enum class Squeezed { at_init, at_first_use, at_split };

// Returns whether the job got through.
bool try_with_few(int poor_rank, Squeezed when, int descriptors) {
  SCOPED_TRACE(fmt::format("rank {} has {} descriptors from stage {}", poor_rank, descriptors,
                           static_cast<int>(when)));
  struct Notes {
    ncclUniqueId id;
    std::atomic<bool> gave_up;
  };
  const Shared<Notes> notes;
  launch({.ranks = 3, .route = Route::mixed}, [&](Rank& me) {
    testing::internal::CaptureStderr();
    rlim_t limit = 0;
    const auto reach = [&](Squeezed stage) {
      if (stage == when && me.rank == poor_rank) limit = leave_free(descriptors);
      me.meet();
    };
    // Nothing but their deadline can tell the others of a rank that cannot even call them.
    const auto outcome = [&](ncclResult_t result) {
      while (result == ncclInProgress && !notes->gave_up) {
        std::this_thread::sleep_for(std::chrono::microseconds(200));
        result = state_of(me.comm);
      }
      return result;
    };
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t child = nullptr;

    reach(Squeezed::at_init);
    ncclResult_t result = me.rank == 0 ? ncclGetUniqueId(&notes->id) : ncclSuccess;
    me.meet();
    if (result == ncclSuccess)
      result = outcome(ncclCommInitRankConfig(&me.comm, me.size, notes->id, me.rank, &config));
    if (result == ncclSuccess && when != Squeezed::at_init) reach(Squeezed::at_first_use);
    Operation exchange(me, {.kind = Kind::all_to_all});
    if (result == ncclSuccess) result = outcome(exchange.issue());
    if (result == ncclSuccess) exchange.verify();
    if (when == Squeezed::at_split) {
      reach(Squeezed::at_split);
      result = outcome(ncclCommSplit(me.comm, 0, 0, &child, nullptr));
    }
    if (me.rank == poor_rank && result != ncclSuccess) {
      expect_limit_named(limit);
      EXPECT_LT(core_share_during([] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }), 0.5);
      notes->gave_up = true;
    }
    me.meet();
    me.abort();
    EXPECT_OK(ncclCommAbort(child));
    lift_limit();
    EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::Not(testing::HasSubstr("going on without")));
  });
  return !notes->gave_up;
}

void sweep(int poor_rank) {
  for (const Squeezed when : {Squeezed::at_init, Squeezed::at_first_use, Squeezed::at_split}) {
    int descriptors = 0;
    while (!try_with_few(poor_rank, when, descriptors) && !testing::Test::HasFailure())
      ASSERT_LT(++descriptors, 64);
    EXPECT_GT(descriptors, 0);
  }
}

TEST(OpenFileLimit, IsNamedWhereverTheFirstRankMeetsIt) { sweep(0); }

TEST(OpenFileLimit, IsNamedWhereverTheLastRankMeetsIt) { sweep(2); }

TEST(OpenFileLimit, ThatKeepsARankFromItsOwnRootEndsThatRoot) {
  run_alone([] {
    ncclComm_t comm = nullptr;
    ASSERT_OK(ncclCommInitAll(&comm, 1, nullptr));
    EXPECT_OK(ncclCommDestroy(comm));
    const Resources before = Resources::held();
    ncclUniqueId id;
    ASSERT_OK(ncclGetUniqueId(&id));
    const rlim_t limit = leave_free(0);
    EXPECT_EQ(ncclCommInitRank(&comm, 2, id, 0), ncclSystemError);
    expect_limit_named(limit);
    lift_limit();
    EXPECT_TRUE(eventually([&] { return Resources::held().within(before); })) << Resources::held();
  });
}

TEST(OpenFileLimit, OfTheIdsMakerIsNamedToEveryRank) {
  const Shared<rlim_t> limit;
  launch({.ranks = 6}, [&](Rank& me) {
    const ncclUniqueId id = me.share_id();
    if (me.rank == 0) *limit = leave_free(0);
    me.meet();
    if (me.rank > 0) {
      EXPECT_ERROR(ncclCommInitRank(&me.comm, me.size - 1, id, me.rank - 1), ncclSystemError, "rendezvous");
      expect_limit_named(*limit);
    }
    me.meet();
    lift_limit();
  });
}

}  // namespace
}  // namespace weft::test
