#include "check/common_rules.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "plugin/call.h"

extern "C" size_t __sanitizer_get_current_allocated_bytes();  // NOLINT(bugprone-reserved-identifier)

namespace weft::cli::conformance {
namespace {

int64_t count_entries(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
// A sanitizer has a heap of its own, whose mappings grow with what has been freed.
int64_t heap_bytes() { return __sanitizer_get_current_allocated_bytes(); }
int64_t mapped_bytes() { return 0; }
#else
// glibc counts the small blocks that a thread keeps for reuse as in use, and they can pile up for many
// cycles.
void fill_allocator_cache() {
  constexpr size_t kLargestCached = 1032;
  std::array<void* volatile, 32> blocks{};
  for (size_t size = 24; size <= kLargestCached; size += 16) {
    for (void* volatile& block : blocks) block = std::malloc(size);
    for (void* block : blocks) std::free(block);
  }
}

int64_t heap_bytes() {
  fill_allocator_cache();
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

// Apart from the heap.
int64_t mapped_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const struct mallinfo2 heap = mallinfo2();
  return pages * getpagesize() - heap.arena - heap.hblkhd;
}
#endif

struct Gauge {
  const char* unit;
  int64_t least_leak;  // For each cycle. Less may be the allocator's doing.
  int64_t (*read)();
};

constexpr std::array kGauges{
    Gauge{"descriptors", 1, [] { return count_entries("/proc/self/fd"); }},
    Gauge{"threads", 1, [] { return count_entries("/proc/self/task"); }},
    Gauge{"bytes of heap", 64, heap_bytes},
    Gauge{"bytes of mappings", 4096, mapped_bytes},
};

void succeed(ncclResult_t result) { require(result == ncclSuccess, "{}", ncclGetLastError(nullptr)); }

void run_collectives(Trial& trial) {
  ncclUniqueId id{};
  trial.doing("making a communicator");
  succeed(ncclGetUniqueId(&id));
  const std::string others = trial.trade({id.internal, sizeof id});
  if (trial.rank() != 0) others.copy(id.internal, sizeof id);
  ncclComm_t comm = nullptr;
  trial.doing("making a communicator");
  succeed(ncclCommInitRank(&comm, 2, id, trial.rank()));

  trial.doing("running collectives");
  for (const int count : {1, 1000, 300'000}) {
    std::vector<int> values(count);
    std::vector<int> gathered(2 * values.size());
    std::iota(values.begin(), values.end(), trial.rank() * count);
    succeed(ncclAllGather(values.data(), gathered.data(), count, ncclInt, comm, nullptr));
    succeed(ncclAllReduce(values.data(), values.data(), count, ncclInt, ncclSum, comm, nullptr));
    for (int i = 0; i < count; ++i) {
      require(gathered[i] == i && gathered[count + i] == count + i && values[i] == count + 2 * i,
              "element {} of {} is wrong", i, count);
    }
  }
  trial.doing("destroying a communicator");
  succeed(ncclCommDestroy(comm));
}

void run_job(Trial& trial) {
  if (trial.library().find(',') != std::string::npos) {
    return trial.cannot_try(fmt::format("{} cannot name a path with a comma", trial.suite().variable));
  }
  // Only the plugin is on trial. The values are set, so that no settings file sets them either.
  for (const char* name : {"NCCL_COMM_ID", "NCCL_NET", "NCCL_ALGO", "NCCL_PROTO"}) setenv(name, "", 1);
  for (const char* name : {"NCCL_NET_PLUGIN", "NCCL_TUNER_PLUGIN", "NCCL_PROFILER_PLUGIN", "NCCL_ENV_PLUGIN"})
    setenv(name, "none", 1);
  setenv("NCCL_COMM_BLOCKING", "1", 1);
  setenv("WEFT_DEVICE", "host", 1);  // The plugin may have loaded a GPU's runtime.
  setenv(trial.suite().variable, trial.library().c_str(), 1);
  setenv("NCCL_SHM_DISABLE", "1", 1);  // Net plugins get the traffic, and profilers its events.
  run_collectives(trial);
  run_collectives(trial);
  trial.exit();
}

}  // namespace

void require_clean_teardown() {
  if (const auto failure = plugin::take_logged_failure()) throw Error(*failure);
}

// A pool or a cache stops growing, if only for a round, and a leak never does.
void require_no_leak(Trial& trial, const std::function<void()>& cycle) {
  constexpr int kRounds = 8;
  constexpr int kCycles = 2;
  std::array<int64_t, kGauges.size()> last{};
  std::array<int64_t, kGauges.size()> least_growth;
  least_growth.fill(INT64_MAX);
  const auto is_leaking = [&](size_t i) { return least_growth[i] >= kGauges[i].least_leak; };
  for (int round = 0; round <= kRounds; ++round) {
    for (int i = 0; i < kCycles; ++i) cycle();
    bool suspect = false;
    for (size_t i = 0; i < kGauges.size(); ++i) {
      const int64_t now = kGauges[i].read();
      if (round > 0) least_growth[i] = std::min(least_growth[i], (now - last[i]) / kCycles);
      last[i] = now;
      suspect = suspect || is_leaking(i);
    }
    const bool other_is_suspect = trial.has_peer() && !trial.trade(suspect ? "suspect" : "").empty();
    if (!suspect && !other_is_suspect) return;
  }
  std::vector<std::string> leaks;
  for (size_t i = 0; i < kGauges.size(); ++i) {
    if (is_leaking(i)) leaks.push_back(fmt::format("{}: {}", kGauges[i].unit, least_growth[i]));
  }
  require(leaks.empty(), "each cycle leaves behind {}", fmt::join(leaks, ", "));
}

void on_threads(Trial& trial, const std::function<void(int)>& work) {
  trial.doing("making calls on several threads");
  std::array<std::jthread, kThreads> threads;
  for (int i = 0; i < kThreads; ++i) {
    threads[i] = std::jthread([&, i] { trial.attempt([&] { work(i); }); });
  }
}

Rule job_rule(std::string_view needs) {
  return {"job",   kWeft,
          needs,   kTwoProcesses | kInWeft,
          run_job, "Two communicators in a row give right results, and the processes exit cleanly"};
}

}  // namespace weft::cli::conformance
