#include "bench/bench.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <filesystem>

#include "base/machine.h"
#include "bench/handles.h"
#include "bench/measure.h"
#include "bench/membership.h"
#include "bench/plan.h"
#include "output.h"
#include "run/launch.h"

namespace weft::cli {
namespace {

int start_ranks(const BenchOptions& options, std::vector<std::string> command) {
  const std::optional<gpu::Device> gpu = choose_gpu();
  const int ranks = options.ranks.value_or(options.threads > 1 ? options.threads : usual_ranks(gpu));
  if (ranks % options.threads != 0)
    fail(ncclInvalidArgument, "--ranks {} is not a multiple of -t {}", ranks, options.threads);
  const Plan checked_once_for_all(options, gpu, ranks, ranks);
  const bool has_one_busy_thread = options.threads == 1 && !gpu;
  return launch_copies(ranks / options.threads, /*bind=*/has_one_busy_thread, std::move(command));
}

int take_part(const BenchOptions& options, const Membership& job) {
  const int threads = options.threads;
  if (job.ranks > INT_MAX / threads)
    fail(ncclInvalidArgument, "{} processes with -t {} are too many", job.ranks, threads);
  const int ranks = job.ranks * threads;
  expect_ranks(options.ranks, ranks);
  std::optional<int> local_ranks;
  if (job.local_ranks > 0) local_ranks = std::min(*job.local_ranks, job.ranks) * threads;
  const Plan plan(options, choose_gpu(), ranks, local_ranks);
  arrange_rendezvous(job);
  try {
    const uint64_t wrong = measure(plan, job.rank * threads);
    if (wrong == 0) return EXIT_SUCCESS;
    complain("rank {}: {} elements of the job's results were wrong", job.rank * threads, wrong);
  } catch (const std::exception& error) {
    complain("rank {}: {}", job.rank * threads, error.what());
  }
  return EXIT_FAILURE;
}

}  // namespace

// The command has its own copy of the code that finds a module, which must find what the library will.
std::optional<gpu::Device> choose_gpu() {
  for (const Param* param : std::initializer_list<const Param*>{&params::kDevice, &params::kPluginPath}) {
    if (const std::string value = setting(*param); !value.empty()) setenv(param->name(), value.c_str(), 1);
  }
  return gpu::Device::choose();
}

int usual_ranks(const std::optional<gpu::Device>& gpu) {
  return std::clamp(gpu ? gpu->count() : usable_cores(this_placement()), 2, 8);
}

std::optional<Membership> job_to_join(std::optional<int> asked_ranks, int threads) {
  const std::optional<Membership> job = find_membership();
  // A job of one, such as the shell of `srun --pty`, is a place from which to start more.
  const bool wants_company = job && job->ranks == 1 && asked_ranks > threads;
  return wants_company ? std::nullopt : job;
}

void expect_ranks(std::optional<int> asked, int started) {
  if (asked && *asked != started)
    fail(ncclInvalidArgument, "--ranks is {}, but the launcher started {} ranks", *asked, started);
}

int launch_copies(int processes, bool bind, std::vector<std::string> arguments) {
  arguments.front() = std::filesystem::read_symlink("/proc/self/exe");
  return launch({.ranks = processes, .bind = bind, .command = std::move(arguments)});
}

int bench(const BenchOptions& options, std::vector<std::string> arguments) {
  const std::optional<Membership> job = job_to_join(options.ranks, options.threads);
  return job ? take_part(options, *job) : start_ranks(options, std::move(arguments));
}

}  // namespace weft::cli
