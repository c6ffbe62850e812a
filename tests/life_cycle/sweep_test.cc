// Fails each allocation, system call and plugin call of a communicator's life in turn.
#include <gmock/gmock.h>
#include <weft.h>

#include <cstdio>
#include <thread>

#include "life_cycle/sabotage.h"
#include "life_cycle/seams.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

// Two ranks on one thread, from their id through a first call to their end. It allocates nothing itself.
class Life {
 public:
  explicit Life(bool by_init_all) {
    if (by_init_all ? goes_well(ncclCommInitAll(comms_.data(), 2, nullptr)) : join_by_id()) {
      for_both([&](int rank) {
        return ncclAllReduce(&values_[rank], &values_[rank], 1, ncclInt32, ncclSum, comms_[rank], nullptr);
      });
    } else {
      has_stray_handle_ = comms_[0] != nullptr || comms_[1] != nullptr;
    }
    endings_ = {ncclCommDestroy(comms_[0]), ncclCommAbort(comms_[1])};
  }

  // The right sum, or an error that gives the cause or the rank that had it.
  void expect_sound(const std::string& cause) const {
    EXPECT_FALSE(has_stray_handle_);
    EXPECT_THAT(endings_, testing::Each(ncclSuccess));
    if (result_ == ncclSuccess) {
      EXPECT_THAT(values_, testing::Each(3));
    } else if (result_ != ncclRemoteError) {
      EXPECT_THAT(result_, testing::AnyOf(ncclSystemError, ncclInvalidUsage)) << error_.data();
      EXPECT_THAT(error_.data(), testing::HasSubstr(cause));
    }
  }

  bool has_failed() const { return result_ != ncclSuccess; }

  // A rendezvous stays for as long as a rank may still come.
  void use_up_id() const {
    ncclComm_t comm = nullptr;
    if (has_id_ && ncclCommInitRank(&comm, 1, id_, 0) == ncclSuccess) ncclCommDestroy(comm);
  }

 private:
  bool join_by_id() {
    if (!goes_well(ncclGetUniqueId(&id_))) return false;
    has_id_ = !for_both([&](int rank) { return ncclCommInitRank(&comms_[rank], 2, id_, rank); });
    return !has_id_;
  }

  bool goes_well(ncclResult_t result) {
    if (result == ncclSuccess || result_ != ncclSuccess) return result == ncclSuccess;
    result_ = result;
    std::snprintf(error_.data(), error_.size(), "%s", ncclGetLastError(nullptr));
    return false;
  }

  template <typename Call>
  bool for_both(const Call& call) {
    return goes_well(ncclGroupStart()) &&
           (goes_well(call(0)) && goes_well(call(1)), goes_well(ncclGroupEnd()));
  }

  ncclUniqueId id_{};
  bool has_id_ = false;
  bool has_stray_handle_ = false;
  std::array<ncclComm_t, 2> comms_{};
  std::array<int, 2> values_{1, 2};
  std::array<ncclResult_t, 2> endings_{};
  ncclResult_t result_ = ncclSuccess;
  std::array<char, 2048> error_{};
};

struct Sweep {
  const char* name;
  Victim victim;
  Route route;
  const char* net;
  bool is_cold;              // A process for each failure, since some things are done only once.
  int64_t stride;            // For a quick run. With TEST_SWEEP set it is 1.
  bool by_init_all = false;  // Only the caller's thread does anything else then.

  int kinds_of_threads() const { return by_init_all ? 1 : static_cast<int>(Threads::others) + 1; }
};

// How far a sweep has got. It goes on in a new process if one crashes.
struct Cursor {
  int threads;
  int64_t first;
  int strikes;
};
Cursor& cursor = shared_with_children<Cursor>();

int failures() { return testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count(); }
int inherited = 0;  // Those of earlier processes.

Strike live_with_failure(const Sweep& sweep, Threads threads, int64_t first) {
  arm(sweep.victim, threads, first);
  const Life life(sweep.by_init_all);
  const Strike strike = disarm();
  EXPECT_TRUE(strike.call != nullptr || !life.has_failed()) << ncclGetLastError(nullptr);
  const bool names_call = sweep.victim == Victim::plugin_call && strike.call != nullptr;
  life.expect_sound(names_call ? std::strchr(strike.call, '.') + 1 : "memory");
  life.use_up_id();
  return strike;
}

bool settles_within(const Debts& limit, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!Debts::now().within(limit) && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(100us);
  return Debts::now().within(limit);
}

// The first error of a kind may fill a cache or leave a warning on record. A leak recurs.
Strike live_with_failure_and_no_leak(const Sweep& sweep, Threads threads, int64_t first) {
  Strike strike{.number = first};
  for (const auto patience : {20ms, 20ms, 200ms, 2000ms}) {
    const Debts before = Debts::now();
    strike = live_with_failure(sweep, threads, strike.number);
    if (failures() > inherited || settles_within(before, patience)) break;
    EXPECT_LT(patience, 2000ms) << "it leaves " << Debts::now() << ", up from " << before;
  }
  return strike;
}

void sweep_on(const Sweep& sweep) {
  inherited = failures();
  std::thread([] {}).join();  // ThreadSanitizer starts a thread of its own with the first.
  if (!sweep.is_cold) {
    ASSERT_FALSE(Life(sweep.by_init_all).has_failed());
  }
  Resources before = Resources::held();
  if (sweep.is_cold) {  // The doorbell and the log's file stay.
    before.descriptors += 2;
    before.shared_mappings += 1;
  }
  const int64_t stride = std::getenv("TEST_SWEEP") != nullptr ? 1 : sweep.stride;
  do {
    const auto live = sweep.is_cold ? live_with_failure : live_with_failure_and_no_leak;
    const Strike strike = live(sweep, static_cast<Threads>(cursor.threads), cursor.first++);
    ++(strike.call != nullptr ? cursor.strikes : cursor.threads);
    cursor.first = strike.call != nullptr ? strike.number + stride : 0;
  } while (!sweep.is_cold && cursor.threads < sweep.kinds_of_threads() && failures() == inherited);
  EXPECT_TRUE(eventually([&] { return open_plugin_objects() == 0 && Resources::held().within(before); }))
      << Debts::now() << "; " << Resources::held() << ", up from " << before;
  if (failures() > inherited) show_strike();
}

class EachFailure : public testing::TestWithParam<Sweep> {};

TEST_P(EachFailure, GivesItsCauseAndLeaksNothing) {
  const Sweep sweep = GetParam();
  const Job job = with_fakes({.ranks = 1,
                              .route = sweep.route,
                              .device = Device::host,
                              .settings = {{"NCCL_NET_PLUGIN", sweep.net},
                                           {"NCCL_BUFFSIZE", "4K"},
                                           {"NCCL_DEBUG", "NONE"},
                                           {"WEFT_INIT_TIMEOUT", "5"},
                                           {"WEFT_TIMEOUT", "5"}},
                              .deadline = 280s});
  forget_stacks();
  for (cursor = {}; cursor.threads < sweep.kinds_of_threads() && failures() < 25;) {
    launch(job, [&](Rank&) { sweep_on(sweep); });
  }
  std::printf("%d calls have failed in turn\n", cursor.strikes);
  EXPECT_GT(cursor.strikes, 5);
}

constexpr Sweep kSweeps[] = {
    {"AllocationOverMemory", Victim::allocation, Route::shared_memory, "none", false, 61},
    {"AllocationOverSockets", Victim::allocation, Route::sockets, "fake", false, 67},
    {"AllocationAtFirstUse", Victim::allocation, Route::shared_memory, "none", true, 307},
    {"AllocationInInitAll", Victim::allocation, Route::shared_memory, "none", false, 1, true},
    {"SystemCallOverMemory", Victim::system_call, Route::shared_memory, "none", false, 7},
    {"SystemCallOverSockets", Victim::system_call, Route::sockets, "fake", false, 11},
    {"SystemCallAtFirstUse", Victim::system_call, Route::shared_memory, "none", true, 37},
    {"PluginCall", Victim::plugin_call, Route::sockets, "fake", true, 1},
};
INSTANTIATE_TEST_SUITE_P(Sweep, EachFailure, testing::ValuesIn(kSweeps),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace weft::test
