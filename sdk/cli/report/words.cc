#include "report/words.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cctype>
#include <cmath>

namespace weft::cli::report {
namespace {

constexpr size_t kMostNamed = 4;
constexpr size_t kMostRanges = 16;

// Three digits.
std::string spell_figure(double value) {
  const double size = std::abs(value);
  return fmt::format("{:.{}f}", value, size >= 99.95 ? 0 : size >= 9.995 ? 1 : size >= 0.1 ? 2 : 3);
}

std::string locate(const Job& job, uint32_t member) {
  return fmt::format("{} ({})", name_of(job, member), process_of(job, member));
}

std::string listed(const std::vector<std::string>& items) {
  const size_t named = items.size() <= kMostNamed ? items.size() : kMostNamed - 1;
  std::string text = items.front();
  for (size_t i = 1; i < named; ++i) text += (i + 1 < items.size() ? ", " : " and ") + items[i];
  return named < items.size() ? fmt::format("{} and {} more", text, items.size() - named) : text;
}

std::string state_longest(const Findings& findings, const RankLateness& rank) {
  const Call& call = *rank.longest_at;
  return fmt::format("{}, before {} of {} on {}, {} into the run", spell_time(rank.longest),
                     call.collective->name, spell_bytes(call.bytes),
                     name_of(findings.job.communicators[call.communicator]),
                     spell_time(call.began - findings.lateness.start));
}

Statement acquit(const Findings& findings) {
  const std::vector<RankLateness>& ranks = findings.lateness.ranks;
  if (std::all_of(ranks.begin(), ranks.end(), [](const auto& rank) { return rank.operations == 0; }))
    return {"No operation is in the traces of two ranks, so arrivals cannot be compared"};
  Statement statement{"No rank is late as a rule"};
  const RankLateness& worst = *std::max_element(
      ranks.begin(), ranks.end(), [](const auto& a, const auto& b) { return a.longest < b.longest; });
  if (worst.longest_at != nullptr) {
    statement.details.push_back(fmt::format("The longest single delay is that of {}: {}.",
                                            locate(findings.job, worst.member),
                                            state_longest(findings, worst)));
  }
  return statement;
}

}  // namespace

std::string capitalized(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

std::string spell_count(uint64_t count) {
  return count < 1000 ? std::to_string(count)
                      : fmt::format("{},{:03}", spell_count(count / 1000), count % 1000);
}

std::string count_of(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", spell_count(count), noun, count == 1 ? "" : "s");
}

std::string spell_time(double nanoseconds) {
  if (nanoseconds == 0) return "0";
  if (std::abs(nanoseconds) < 999.5) return fmt::format("{:.0f} ns", nanoseconds);
  if (std::abs(nanoseconds) < 999.5e3) return spell_figure(nanoseconds / 1e3) + " µs";
  if (std::abs(nanoseconds) < 999.5e6) return spell_figure(nanoseconds / 1e6) + " ms";
  return spell_figure(nanoseconds / 1e9) + " s";
}

std::string spell_bytes(uint64_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const int unit = static_cast<int>(std::bit_width(bytes | 1) - 1) / 10;
  const double value = std::ldexp(static_cast<double>(bytes), -10 * unit);
  return fmt::format("{} {}", value == std::floor(value) ? fmt::format("{}", value) : spell_figure(value),
                     kUnits[unit]);
}

std::string spell_sizes(const Cost& cost) {
  return (cost.least_bytes == cost.most_bytes ? "" : "≤ ") + spell_bytes(cost.most_bytes);
}

std::string spell_bandwidth(const Cost& cost) {
  if (cost.bus_bandwidth == 0) return "-";
  return cost.bus_bandwidth < 0.001 ? "<0.001" : spell_figure(cost.bus_bandwidth);
}

std::string spell_share(double part, double whole) {
  return fmt::format("{:.0f}%", whole > 0 ? 100 * part / whole : 0);
}

std::string spell_rank_ranges(const std::vector<std::pair<int, int>>& ranges) {
  std::string text = ranges.size() == 1 && ranges[0].first == ranges[0].second ? "rank " : "ranks ";
  for (size_t i = 0; i < std::min(ranges.size(), kMostRanges); ++i) {
    const auto [first, last] = ranges[i];
    text += fmt::format("{}{}{}", i > 0 ? ", " : "", first, last > first ? fmt::format("-{}", last) : "");
  }
  return ranges.size() > kMostRanges ? text + " and more" : text;
}

std::string name_of(const Communicator& communicator) {
  return communicator.name.empty() ? fmt::format("an unnamed communicator of {}", communicator.size)
                                   : fmt::format("'{}'", communicator.name);
}

std::string name_of(const Job& job, uint32_t member) {
  const auto [trace, communicator, rank] = job.members[member];
  if (communicator == 0) return fmt::format("rank {}", rank);
  return fmt::format("rank {} of {}", rank, name_of(job.communicators[communicator]));
}

std::string process_of(const Job& job, uint32_t member) {
  return job.traces[job.members[member].trace].process();
}

Statement state_verdict(const Findings& findings) {
  const Job& job = findings.job;
  const std::vector<RankLateness>& ranks = findings.lateness.ranks;
  if (!ranks.front().holds_up) return acquit(findings);

  Statement statement;
  std::vector<std::string> culprits;
  for (const RankLateness& rank : ranks) {
    if (!rank.holds_up) break;
    culprits.push_back(name_of(job, rank.member));
    if (culprits.size() > kMostNamed) continue;
    statement.details.push_back(fmt::format(
        "{} arrives last at {} of its {}, typically by {}. Its own delays add up to {}, in a run of {}.",
        capitalized(locate(job, rank.member)), spell_count(rank.times_last),
        count_of(rank.operations, "operation"), spell_time(rank.margin), spell_time(rank.own),
        spell_time(findings.lateness.end - findings.lateness.start)));
  }
  statement.headline = "Held up by " + listed(culprits);

  std::vector<std::string> heirs;
  for (const RankLateness& rank : ranks) {
    if (!rank.holds_up && rank.inherits_from == ranks.front().member &&
        10 * rank.inherited > ranks.front().own)
      heirs.push_back(name_of(job, rank.member));
  }
  if (!heirs.empty()) {
    statement.details.push_back(fmt::format("{} {} late too, but only from waiting for {} in earlier calls.",
                                            capitalized(listed(heirs)), heirs.size() == 1 ? "is" : "are",
                                            culprits.front()));
  }
  return statement;
}

std::string state_other_job(const std::filesystem::path& file) {
  return file.string() + " is from another job; it is left out";
}

std::vector<Statement> state_divergences(const Findings& findings, size_t most) {
  std::vector<Statement> statements = findings.divergences;
  if (statements.size() <= most) return statements;
  statements.resize(most);
  statements.push_back(
      {fmt::format("The ranks part at {}", count_of(findings.divergences.size() - most, "more call"))});
  return statements;
}

std::string state_agreement(const Findings& findings) {
  return fmt::format(
      "The ranks agree on every call in {}, {}", count_of(findings.recordings, "recording"),
      findings.are_recordings_whole ? "and none is missing" : "but part of the job is not in them");
}

}  // namespace weft::cli::report
