#include <fmt/core.h>

#include <algorithm>

#include "report/outputs.h"
#include "report/words.h"

namespace weft::cli::report {
namespace {

constexpr size_t kMostRowsInSummary = 8;
constexpr size_t kMostDivergencesInSummary = 3;

using Lines = std::vector<std::string>;

void say(Lines& lines, const Statement& statement) {
  lines.push_back(statement.headline);
  for (const std::string& detail : statement.details) lines.push_back("  " + detail);
  lines.emplace_back();
}

void cut_short(Lines& lines, size_t rows) {
  if (rows > kMostRowsInSummary)
    lines.push_back(fmt::format("and {} more", spell_count(rows - kMostRowsInSummary)));
  lines.emplace_back();
}

template <typename T>
std::span<const T> first_rows(const std::vector<T>& rows) {
  return std::span(rows).first(std::min(rows.size(), kMostRowsInSummary));
}

void list_ranks(Lines& lines, const Job& job, const std::vector<RankLateness>& ranks) {
  constexpr std::string_view kRow = "{:10} {:>12} {:>9} {:>9} {:>10} {:>9}  {}";
  lines.push_back(fmt::format(kRow, "", "arrives last", "by", "own delay", "inherited", "waits", "process"));
  for (const RankLateness& rank : first_rows(ranks)) {
    lines.push_back(fmt::format(kRow, name_of(job, rank.member),
                                spell_share(rank.times_last, rank.operations), spell_time(rank.margin),
                                spell_time(rank.own), spell_time(rank.inherited), spell_time(rank.waited),
                                process_of(job, rank.member)));
  }
  cut_short(lines, ranks.size());
}

void list_costs(Lines& lines, std::vector<Cost> costs) {
  std::stable_sort(costs.begin(), costs.end(),
                   [](const Cost& a, const Cost& b) { return a.spent.running() > b.spent.running(); });
  constexpr std::string_view kRow = "{:13} {:>5} {:>10} {:>10} {:>9} {:>8} {:>13} {:>9}";
  lines.push_back(
      fmt::format(kRow, "", "ranks", "size", "operations", "time", "waiting", "one transfer", "bus GB/s"));
  for (const Cost& cost : first_rows(costs)) {
    const auto if_timed = [&](const std::string& text) { return cost.time > 0 ? text : "-"; };
    lines.push_back(fmt::format(kRow, cost.collective->name, cost.ranks, spell_sizes(cost),
                                spell_count(cost.operations), if_timed(spell_time(cost.spent.running())),
                                if_timed(spell_share(cost.spent.waiting, cost.spent.running())),
                                if_timed(spell_time(cost.time)), spell_bandwidth(cost)));
  }
  cut_short(lines, costs.size());
}

}  // namespace

std::vector<std::string> summarize(const Findings& findings) {
  Lines lines;
  for (const Statement& divergence : state_divergences(findings, kMostDivergencesInSummary))
    say(lines, divergence);
  if (!findings.job.calls.empty()) {
    say(lines, state_verdict(findings));
    list_ranks(lines, findings.job, findings.lateness.ranks);
    list_costs(lines, findings.costs);
  }
  if (findings.recordings > 0 && findings.divergences.empty()) say(lines, {state_agreement(findings)});
  return lines;
}

}  // namespace weft::cli::report
