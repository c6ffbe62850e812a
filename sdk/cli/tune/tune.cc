#include "tune/tune.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/params.h"
#include "bench/bench.h"
#include "output.h"
#include "tune/agenda.h"
#include "tune/contest.h"
#include "tune/rows.h"
#include "tune/site.h"
#include "tune/stopwatch.h"
#include "tune/table_file.h"

namespace weft::cli {
namespace tuning {
namespace {

constexpr double kCloseToTheBest = 1.05;

std::string percent(double ratio) { return fmt::format("{:+.1f}%", 100 * (ratio - 1)); }

// One call under every choice. The communicator's own runs as a program would get it, with nothing forced.
class Comparison {
 public:
  Comparison(const Stopwatch& watch, const Case& call, std::optional<Choice> watched, int rounds)
      : own(watch.choice(call)),
        choices_(watch.choices(call)),
        contest_({choices_.size(), place(own).value(), place(watched.value_or(own)).value()}, rounds,
                 [&, calls = watch.calls_to_time(call)](size_t i) {
                   return watch.microseconds(
                       call, choices_[i] == own ? std::nullopt : std::optional(choices_[i]), calls);
                 }) {}

  double microseconds(Choice choice) const { return contest_.microseconds(place(choice).value()); }
  std::string describe(Choice choice) const {
    return fmt::format("{:<19} {:>9.2f}", choice.name(), microseconds(choice));
  }
  Choice fastest() const { return choices_[contest_.fastest()]; }

  std::optional<Choice> winner(std::optional<Choice> favourite) const {
    const auto index = contest_.winner(place(favourite));
    return index ? std::optional(choices_[*index]) : std::nullopt;
  }

  const Choice own;

 private:
  std::optional<size_t> place(std::optional<Choice> choice) const {
    const auto found = std::find(choices_.begin(), choices_.end(), choice);
    return found != choices_.end() ? std::optional(found - choices_.begin()) : std::nullopt;
  }

  std::vector<Choice> choices_;
  Contest contest_;
};

// One rank's part. Every rank gets the same times and so the same table; rank 0 prints and writes.
class Session {
 public:
  Session(const TuneOptions& options, const Agenda& agenda, const Membership& job)
      : options_(options),
        job_(job),
        gpu_(choose_gpu()),
        cases_(agenda.cases(gpu_, job.ranks, job.local_ranks)),
        needs_{gpu_, job.rank % std::max(job.local_ranks.value_or(job.ranks), 1),
               std::max_element(cases_.begin(), cases_.end(),
                                [](const Case& a, const Case& b) { return a.bytes < b.bytes; })
                   ->bytes,
               options.sweep.registered},
        space_(needs_) {
    if (job.rank == 0) file_.emplace(options.output);
  }

  void run() {
    measure();
    const std::vector<std::string> rows = table_rows(findings_, machines_, job_.ranks);
    std::string body = "# collective_type,min_bytes,max_bytes,algorithm,protocol,channels,nNodes,nRanks\n";
    for (const std::string& row : rows) body += row + "\n";
    trial_.append(body);
    const std::string gain = measure_again();
    if (!file_) return;

    const auto old = file_->replace(site_ + describe_calls() + gain + body);
    say("{}# Wrote {} row{} to {}{}", gain, rows.size(), rows.size() == 1 ? "" : "s", options_.output,
        old ? "; the table before it is " + old->string() : "");
    if (rows.empty())
      return say("# Nothing beat Weft's own choices by more than the noise, so no tuner is needed.");
    say("# Use it with NCCL_TUNER_PLUGIN=table NCCL_TUNER_CONFIG_FILE={}",
        std::filesystem::absolute(options_.output).string());
  }

 private:
  void measure() {
    const Stopwatch watch(space_, needs_, job_.rank, job_.ranks);
    machines_ = watch.count_machines();
    site_ = describe_site(gpu_, machines_, job_.ranks);
    say("{}{}#\n# Run 1 of 2: every schedule and protocol", site_, describe_calls());
    say(kFirstRun, heading(), column("untuned"), column("fastest"), "gain");
    for (const Case& call : cases_) {
      const Comparison all(watch, call, std::nullopt, options_.rounds);
      const auto better = all.winner(findings_.empty() ? std::nullopt : findings_.back().better);
      const Choice best = better.value_or(all.fastest());
      const std::string gain = percent(all.microseconds(all.own) / all.microseconds(best));
      say(kFirstRun, progress(call), all.describe(all.own), all.describe(best),
          better            ? gain
          : best == all.own ? "-"
                            : "noise");
      findings_.push_back({call.name, call.bytes, all.own, better});
    }
  }

  // Fresh times, since those that chose a winner flatter it. Returns their summary.
  std::string measure_again() const {
    const Stopwatch watch(space_, needs_, job_.rank, job_.ranks);
    say("#\n# Run 2 of 2: with the table");
    say(kSecondRun, heading(), "untuned us", column("tuned"), "gain", column("best forced"), "gap", "");
    double sum_of_log_gains = 0, most_gain = 1, widest_gap = 1;
    size_t close = 0;
    for (size_t i = 0; i < cases_.size(); ++i) {
      const Finding& finding = findings_[i];
      const Comparison all(watch, cases_[i], finding.untuned, options_.rounds);
      if (const Choice wanted = finding.better.value_or(finding.untuned); all.own != wanted) {
        fail(ncclInvalidUsage, "the table gives {} of {} bytes {} and not {}; does an env plugin set {}?",
             finding.collective, finding.bytes, all.own.name(), wanted.name(), params::kTunerPlugin.name());
      }
      const double untuned = all.microseconds(finding.untuned);
      const double gain = untuned / all.microseconds(all.own);
      const double gap = all.microseconds(all.own) / all.microseconds(all.fastest());
      say(kSecondRun, progress(cases_[i]), fmt::format("{:.2f}", untuned), all.describe(all.own),
          finding.better ? percent(gain) : "-", all.describe(all.fastest()), percent(gap),
          gap > kCloseToTheBest && !all.winner(std::nullopt) ? " noise" : "");
      sum_of_log_gains += std::log(gain);
      most_gain = std::max(most_gain, gain);
      widest_gap = std::max(widest_gap, gap);
      close += gap <= kCloseToTheBest ? 1 : 0;
    }
    return fmt::format(
        "# Gain: {} as the geometric mean, and {} at most\n"
        "# Within 5% of the best forced choice at {} of {} sizes; the widest gap is {}\n",
        percent(std::exp(sum_of_log_gains / cases_.size())), percent(most_gain), close, cases_.size(),
        percent(widest_gap));
  }

  std::string describe_calls() const {
    const std::string source = options_.recording ? "recorded in " + printable(*options_.recording)
                                                  : std::string("of ") + cases_.front().type->names[0];
    return fmt::format("# Calls {}, up to {} bytes{}\n", source, needs_.buffer_bytes,
                       needs_.registered ? ", in registered buffers" : "");
  }

  static constexpr const char* kFirstRun = "{}  {}  {} {:>8}";
  static constexpr const char* kSecondRun = "{} {:>11}  {} {:>8}  {} {:>7}{}";

  static std::string column(const char* title) { return fmt::format("{:<19} {:>9}", title, "us"); }
  static std::string heading() { return fmt::format("{:<9} {:<13} {:>10}", "#", "collective", "bytes"); }

  std::string progress(const Case& call) const {
    return fmt::format("{:>9} {:<13} {:>10}", fmt::format("{}/{}", &call - cases_.data() + 1, cases_.size()),
                       call.name, call.bytes);
  }

  template <typename... Args>
  void say(fmt::format_string<Args...> format, Args&&... args) const {
    if (job_.rank == 0) print_line(format, std::forward<Args>(args)...);
  }

  const TuneOptions& options_;
  const Membership& job_;
  const TrialTable trial_;
  const std::optional<gpu::Device> gpu_;
  const std::vector<Case> cases_;
  const Workspace::Needs needs_;
  const Workspace space_;
  std::optional<TableFile> file_;
  int machines_ = 1;
  std::string site_;
  std::vector<Finding> findings_;
};

}  // namespace
}  // namespace tuning

int tune(const TuneOptions& options, std::vector<std::string> arguments) {
  const tuning::Agenda agenda(options);
  const std::optional<int> asked = options.sweep.ranks;
  const std::optional<Membership> job = job_to_join(asked ? asked : agenda.recorded_ranks(), 1);
  if (!job) {
    const std::optional<gpu::Device> gpu = choose_gpu();
    const int ranks = asked.value_or(agenda.recorded_ranks().value_or(usual_ranks(gpu)));
    agenda.cases(gpu, ranks, ranks);  // Bad flags are told once, and not by every rank.
    const tuning::TableFile can_be_written(options.output);
    return launch_copies(ranks, /*bind=*/!gpu, std::move(arguments));
  }
  expect_ranks(asked, job->ranks);
  if (job->rank == 0) {
    for (const std::string& warning : agenda.warnings()) complain("{}", printable(warning));
  }
  tuning::Session session(options, agenda, *job);
  arrange_rendezvous(*job);
  try {
    session.run();
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    complain("rank {}: {}", job->rank, error.what());
    return EXIT_FAILURE;
  }
}

}  // namespace weft::cli
