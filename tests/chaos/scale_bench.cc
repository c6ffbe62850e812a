// What start-up costs as a job grows, with its ranks in 16 network namespaces. ./dev scale runs it.
#include <fmt/format.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <fstream>
#include <span>

#include "chaos/process_tools.h"
#include "support/cluster.h"
#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

using Time = std::chrono::steady_clock::time_point;

constexpr int kMachines = 16;
constexpr int kMostRanks = 256;
constexpr int kMostForAllToAll = 64;
constexpr int kRuns = 3;
constexpr rlim_t kDescriptorLimit = 1024;
constexpr std::array kStages{"init", "split, suspend", "all-reduce", "all-to-all"};

// One rank's, after a stage.
struct Reading {
  Time begun, ended;
  size_t descriptors = 0;
  size_t table = 0;  // The size of the kernel's table of descriptors, which doubles and never shrinks.
  size_t kibibytes = 0;
};

struct Sheet {
  pthread_barrier_t barrier;
  ncclUniqueId id;
  std::array<std::array<Reading, kMostRanks>, kStages.size()> readings;
};

size_t status_field(const std::string& name) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(name + ":")) return std::stoul(line.substr(name.size() + 1));
  }
  throw std::runtime_error("the kernel does not report " + name);
}

size_t kibibytes_in_use() { return status_field("RssAnon") + status_field("RssShmem"); }

void be_rank(Sheet& sheet, int rank, int ranks) {
  const rlimit limit{kDescriptorLimit, kDescriptorLimit};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  const Reading before{.descriptors = Resources::held().descriptors, .kibibytes = kibibytes_in_use()};
  if (rank == 0) {
    ASSERT_OK(ncclGetUniqueId(&sheet.id));
  }
  Member me{nullptr, rank, ranks};
  const std::array<std::function<void()>, kStages.size()> stages{
      [&] { ASSERT_OK(ncclCommInitRank(&me.comm, ranks, sheet.id, rank)); },
      [&] {
        ncclComm_t child = nullptr;
        ASSERT_OK(ncclCommSplit(me.comm, 0, rank, &child, nullptr));
        ASSERT_OK(ncclCommDestroy(child));
        ASSERT_OK(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM));
        ASSERT_OK(ncclCommResume(me.comm));
      },
      [&] { check(me, {.count = 16}); }, [&] { check(me, {.kind = Kind::all_to_all, .count = 16}); }};
  for (size_t stage = 0; stage < stages.size() - (ranks > kMostForAllToAll ? 1 : 0); ++stage) {
    pthread_barrier_wait(&sheet.barrier);
    const Time begun = std::chrono::steady_clock::now();
    ASSERT_NO_FATAL_FAILURE(stages[stage]());
    const Time ended = std::chrono::steady_clock::now();
    pthread_barrier_wait(&sheet.barrier);
    sheet.readings[stage][rank] = {begun, ended, Resources::held().descriptors - before.descriptors,
                                   status_field("FDSize"), kibibytes_in_use() - before.kibibytes};
  }
  pthread_barrier_wait(&sheet.barrier);
  EXPECT_OK(ncclCommDestroy(me.comm));
}

void run_job(const Cluster& cluster, int machines, int ranks, Sheet& sheet) {
  pthread_barrierattr_t shared{};
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&sheet.barrier, &shared, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    start_child([&] {
      cluster.enter(rank * machines / ranks);
      be_rank(sheet, rank, ranks);
    });
  }
  // The others end with this process.
  for (int status = 0; wait(&status) > 0;) ASSERT_EQ(status, 0) << "a rank has failed";
}

// The time is the median over runs, and the rest the most of any rank in any run.
void measure(const Cluster& cluster, int machines, int ranks) {
  std::array<std::vector<double>, kStages.size()> milliseconds;
  std::array<Reading, kStages.size()> most{};
  for (int run = 0; run < kRuns; ++run) {
    const Shared<Sheet> sheet;
    ASSERT_NO_FATAL_FAILURE(run_job(cluster, machines, ranks, *sheet));
    for (size_t stage = 0; stage < kStages.size(); ++stage) {
      Reading& all = most[stage];
      all.begun = Time::max();
      for (const Reading& one : std::span(sheet->readings[stage]).first(ranks)) {
        all = {std::min(all.begun, one.begun), std::max(all.ended, one.ended),
               std::max(all.descriptors, one.descriptors), std::max(all.table, one.table),
               std::max(all.kibibytes, one.kibibytes)};
      }
      milliseconds[stage].push_back(std::chrono::duration<double, std::milli>(all.ended - all.begun).count());
    }
  }
  for (size_t stage = 0; stage < kStages.size() && most[stage].table > 0; ++stage) {
    std::sort(milliseconds[stage].begin(), milliseconds[stage].end());
    fmt::print("| {} | {} | {} | {:.0f} | {} | {} | {:.1f} |\n", ranks, machines, kStages[stage],
               milliseconds[stage][kRuns / 2], most[stage].descriptors, most[stage].table,
               static_cast<double>(most[stage].kibibytes) / 1024);
  }
}

TEST(Scale, OfStartUp) {
  const Cluster cluster(kMachines);
  fmt::print(
      "| Ranks | Machines | After | Time, ms | Descriptors | Never above | Memory, MiB "
      "|\n|---|---|---|---|---|---|---|\n");
  for (const auto& [ranks, machines] : {std::pair(8, 8), {64, kMachines}, {256, kMachines}, {64, 1}})
    ASSERT_NO_FATAL_FAILURE(measure(cluster, machines, ranks));
}

}  // namespace
}  // namespace weft::test
