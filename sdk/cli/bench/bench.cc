#include "bench/bench.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/machine.h"
#include "bench/measure.h"
#include "bench/membership.h"
#include "bench/plan.h"
#include "output.h"
#include "run/launch.h"

namespace weft::cli {
namespace {

int start_ranks(const BenchOptions& options, std::vector<std::string> command) {
  const int ranks = options.ranks.value_or(std::clamp(usable_cores(this_placement()), 2, 8));
  const Plan checked_once_for_all(options, ranks, ranks);
  command.front() = std::filesystem::read_symlink("/proc/self/exe");
  return launch({.ranks = ranks, .bind = true, .command = std::move(command)});
}

int take_part(const BenchOptions& options, const Membership& job) {
  if (options.ranks && *options.ranks != job.ranks) {
    fail(ncclInvalidArgument, "--ranks is {}, but the launcher started {} ranks", *options.ranks, job.ranks);
  }
  const Plan plan(options, job.ranks, job.local_ranks.value_or(1));
  arrange_rendezvous(job);
  try {
    const uint64_t wrong = measure(plan, job.rank);
    if (wrong == 0) return EXIT_SUCCESS;
    complain("rank {}: {} elements of the job's results were wrong", job.rank, wrong);
  } catch (const std::exception& error) {
    complain("rank {}: {}", job.rank, error.what());
  }
  return EXIT_FAILURE;
}

}  // namespace

int bench(const BenchOptions& options, std::vector<std::string> arguments) {
  const std::optional<Membership> job = find_membership();
  // A job of one, such as the shell of `srun --pty`, is a place from which to start more.
  const bool wants_company = job && job->ranks == 1 && options.ranks > 1;
  return job && !wants_company ? take_part(options, *job) : start_ranks(options, std::move(arguments));
}

}  // namespace weft::cli
