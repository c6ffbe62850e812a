// report_bench FOLDER: the time and memory that `weft report` takes for a million events.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>

#include "report/simulation.h"

namespace weft::test {
namespace {

constexpr int kEvents = 1'000'000;

struct Case {
  int ranks = 0;
  int ranks_on_a_machine = 0;
  bool draws_phases = false;  // Otherwise every event is a call, which is the most work.
};

void simulate(const std::filesystem::path& folder, const Case& job) {
  Simulation::Options options{.machines = {}, .jitter = 20 * kMicrosecond, .draws_phases = job.draws_phases};
  for (int rank = 0; rank < job.ranks; ++rank) {
    const int machine = rank / job.ranks_on_a_machine;
    options.machines.push_back({fmt::format("node{}", machine), machine * kMillisecond, machine * 1e-6});
  }
  Simulation(folder, options).take_steps(kEvents / job.ranks / (job.draws_phases ? 3 : 1) + 1, 2);
}

double seconds(timeval time) {
  return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
}

bool measure(const std::filesystem::path& folder, const Case& job) {
  simulate(folder, job);
  const std::filesystem::path summary = folder / "summary.txt";
  const auto start = std::chrono::steady_clock::now();
  const pid_t child = fork();
  if (child == 0) {
    dup2(creat(summary.c_str(), 0666), STDOUT_FILENO);
    execl(WEFT, WEFT, "report", folder.c_str(), nullptr);
    _exit(EXIT_FAILURE);
  }
  int status = -1;
  rusage usage{};
  wait4(child, &status, 0, &usage);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::string verdict;
  std::getline(std::ifstream(summary), verdict);
  fmt::print("{:5} {:8} {:>16} {:7.1f} {:7.1f} {:5}  {}\n", job.ranks, job.ranks / job.ranks_on_a_machine,
             job.draws_phases ? "calls and phases" : "only calls", elapsed.count(),
             seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss >> 10, verdict);
  std::filesystem::remove_all(folder);
  return status == 0 && verdict == "Held up by rank 2";
}

}  // namespace
}  // namespace weft::test

int main(int argc, char** argv) try {
  using weft::test::Case;
  if (argc != 2) return EXIT_FAILURE;
  std::puts("ranks machines           events seconds     CPU   MiB");
  bool is_right = true;
  for (const Case& job : {Case{4, 4, true}, Case{4, 1, false}, Case{512, 8, false}})
    is_right &= weft::test::measure(std::filesystem::path(argv[1]) / "traces", job);
  return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
