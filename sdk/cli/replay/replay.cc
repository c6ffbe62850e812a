#include "replay/replay.h"

#include <array>
#include <cstdlib>

#include "bench/bench.h"
#include "bench/membership.h"
#include "output.h"
#include "record/format.h"
#include "replay/divergence.h"
#include "replay/player.h"

namespace weft::cli {
namespace recorded {
namespace {

constexpr int kMostRanksToStart = 4096;

void warn_of(const Job& job) {
  for (const std::string& warning : job.warnings) complain("{}", printable(warning));
}

Job read_or_refuse(const ReplayOptions& options) {
  const std::vector<std::filesystem::path> paths(options.paths.begin(), options.paths.end());
  Job job = read_job(paths);
  if (!job.processes.empty()) return job;
  warn_of(job);
  fail(ncclInvalidArgument,
       "there is no recording to replay in {}; a job that runs with NCCL_PROFILER_PLUGIN=record writes *{} "
       "files "
       "to WEFT_OUTPUT_DIR",
       printable(options.paths.front()), recording::kExtension);
}

Script script_of(const Job& job) {
  Script script = write_script(job);
  untangle(script, job);
  return script;
}

// A GPU refuses memory that it does not have, but the kernel grants it and then kills.
void expect_memory(double buffer_bytes) {
  if (const double available = available_memory(); 2 * buffer_bytes > available) {
    fail(ncclInvalidArgument,
         "the recorded calls need {:.1f} GiB of memory on this machine, and {:.1f} GiB is available",
         2 * buffer_bytes / 0x1p30, available / 0x1p30);
  }
}

int start_ranks(const Job& job, std::vector<std::string> arguments) {
  if (job.ranks > kMostRanksToStart) {
    fail(ncclInvalidArgument,
         "the recording has {} ranks, and one machine takes at most {}; start them with mpirun or srun",
         job.ranks, kMostRanksToStart);
  }
  const bool on_host = !choose_gpu();
  if (on_host) {
    const Script script = script_of(job);
    double bytes = 0;
    for (int rank = 0; rank < job.ranks; ++rank) bytes += workspace_bytes(script, rank);
    expect_memory(bytes);
  }
  return launch_copies(job.ranks, /*bind=*/on_host, std::move(arguments));
}

void print_heading(const Job& job, const Script& script) {
  warn_of(job);
  size_t calls = 0;
  for (const auto& process : job.processes) calls += process->calls.size();
  print_line("# Replaying     : {} calls of {} rank{} in {} communicator{}", calls, job.ranks,
             job.ranks == 1 ? "" : "s", job.communicators.size(), job.communicators.size() == 1 ? "" : "s");
  if (const std::vector<Divergence> divergences = find_divergences(job); !divergences.empty())
    print_line("# In the job    : {}", printable(divergences.front().headline));
  std::string left_out;
  for (const auto& [function, count] : script.left_out)
    left_out += fmt::format("{}{} {}", left_out.empty() ? "" : ", ", count, function);
  if (!left_out.empty()) print_line("# Left out      : {}", left_out);
  if (script.brought_forward > 0)
    print_line("# Made earlier  : {} calls that other ranks wait for", script.brought_forward);
}

// Ranks that see different files would wait for each other for ever.
void expect_one_recording(const Job& job, const Script& script, const Crew& crew) {
  uint32_t digest = script.acts.size();
  for (const auto& process : job.processes)
    digest += (process->seats.front().instance + process->pid) * process->calls.size();
  std::array<double, 2> extremes{1.0 * digest, -1.0 * digest};
  crew.reduce(extremes, ncclMin);
  if (extremes[0] != -extremes[1]) {
    fail(ncclInvalidUsage,
         "the ranks have read different recordings; each needs all the files of a job that has ended");
  }
}

int take_part(const Job& job, const Membership& membership) {
  if (membership.ranks != job.ranks) {
    fail(ncclInvalidArgument, "the recording has {} ranks, but the launcher started {}", job.ranks,
         membership.ranks);
  }
  const int rank = membership.rank;
  const Script script = script_of(job);
  const std::optional<gpu::Device> gpu = choose_gpu();
  const uint64_t bytes = workspace_bytes(script, rank);
  if (!gpu) expect_memory(bytes);
  arrange_rendezvous(membership);
  try {
    const Workspace space({gpu, rank % std::max(membership.local_ranks.value_or(job.ranks), 1), bytes});
    const Crew crew(space, rank, job.ranks);
    expect_one_recording(job, script, crew);
    if (rank == 0) print_heading(job, script);
    Player player(script, job, space, crew);
    Results results = player.play();
    results.gather(crew);
    if (rank == 0) results.print();
    // A rank that left with a failure now would have the launcher cut the table short.
    std::array<double, 1> nothing{};
    crew.reduce(nothing, ncclMin);
    return results.wrong_acts() == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    complain("rank {}: {}", rank, printable(error.what()));
    return EXIT_FAILURE;
  }
}

}  // namespace
}  // namespace recorded

int replay(const ReplayOptions& options, std::vector<std::string> arguments) {
  recorded::Job job = recorded::read_or_refuse(options);
  if (const std::optional<Membership> membership = job_to_join(job.ranks, 1))
    return recorded::take_part(job, *membership);
  return recorded::start_ranks(job, std::move(arguments));
}

}  // namespace weft::cli
