// Kills, stops and cuts off ranks at seeded random moments. ./dev chaos runs more rounds.
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/wait.h>

#include <fstream>
#include <map>

#include "chaos/network.h"
#include "chaos/process_tools.h"
#include "chaos/round.h"

namespace weft::test::chaos {
namespace {

uint64_t number_from(const char* variable, uint64_t fallback) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoull(text) : fallback;
}

// Rounds mostly wait, so several run at once.
class Rounds {
 public:
  void start(uint64_t seed) {
    Fd log = make_shareable_memory("log", 0);
    const pid_t pid = start_child([&] {
      fcntl(log.get(), F_SETFL, O_APPEND);
      for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(log.get(), stream);
      running_.clear();
      supervise_round(Plan(seed), *tally_);
    });
    running_[pid] = {seed, std::move(log)};
  }

  void wait_until_at_most(size_t most) {
    for (int status = 0; running_.size() > most;) {
      const auto ended = running_.extract(wait(&status));
      const auto& [seed, log] = ended.mapped();
      if (status == 0) continue;
      failed_.push_back(seed);
      // Not yet as a failure, which the rounds to come would inherit.
      std::cout << "FAILED: " << describe(Plan(seed))
                << std::ifstream(fmt::format("/proc/self/fd/{}", log.get())).rdbuf() << '\n'
                << std::flush;
    }
  }

  void conclude() const {
    fmt::print("{:8}{:>9}{:>9}\n", "faults", fmt::join(kActNames, ""), "recovery");
    for (size_t harm = 0; harm < kHarmNames.size(); ++harm) {
      const std::vector<int> counts(tally_->struck[harm].begin(), tally_->struck[harm].end());
      fmt::print("{:8}{:9}\n", kHarmNames[harm], fmt::join(counts, ""));
    }
    fmt::print("{} of them struck just after the victim's calls\n", tally_->between_calls.load());
    for (const uint64_t seed : failed_) ADD_FAILURE() << "repeat the round with: ./dev chaos 1 " << seed;
  }

 private:
  Shared<Tally> tally_;
  std::map<pid_t, std::pair<uint64_t, Fd>> running_;
  std::vector<uint64_t> failed_;
};

TEST(Chaos, LeavesNoHangNoWrongResultAndNoLeak) {
  become_root_of_a_namespace();
  const uint64_t first = number_from("CHAOS_SEED", 1);
  const uint64_t count = number_from("CHAOS_ROUNDS", 8);
  const uint64_t at_once = number_from("CHAOS_AT_ONCE", 8);
  Rounds rounds;
  for (uint64_t done = 0; done < count; ++done) {
    rounds.wait_until_at_most(std::max<uint64_t>(at_once, 1) - 1);
    rounds.start(first + done);
    if ((done + 1) % 100 == 0) fmt::print("{} rounds begun\n", done + 1);
  }
  rounds.wait_until_at_most(0);
  rounds.conclude();
}

}  // namespace
}  // namespace weft::test::chaos
