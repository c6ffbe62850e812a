// The page has no script and loads nothing, so it can be mailed, and opened anywhere.
#include <algorithm>
#include <cmath>
#include <tuple>

#include "report/bandwidth_chart.h"
#include "report/html.h"
#include "report/outputs.h"
#include "report/words.h"

namespace weft::cli::report {
namespace {

constexpr size_t kMostRowsOnPage = 64;

// Longer tables are cut, so they come with the most telling rows first.
template <typename Row>
Html table(const Html& headings, size_t count, const Row& row) {
  Html html("<table><thead><tr>{}</tr></thead><tbody>\n", headings);
  for (size_t index = 0; index < std::min(count, kMostRowsOnPage); ++index) html.add("{}\n", row(index));
  html.add("</tbody></table>");
  if (count > kMostRowsOnPage)
    html.add(R"(<p class="faint">And {} more.</p>)", spell_count(count - kMostRowsOnPage));
  return html;
}

Html section(std::string_view id, std::string_view title, std::string_view hint, const Html& body) {
  if (body.str().empty()) return {};
  return Html(R"(<section id="{}"><h2>{}</h2><p class="hint">{}</p>{}</section>)"
              "\n",
              id, title, hint, body);
}

struct Segment {
  std::string_view kind;
  double time = 0;
};

Html bar(std::initializer_list<Segment> segments, double longest) {
  Html html;
  for (const auto& [kind, time] : segments) {
    if (time <= 0) continue;
    html.add(R"(<i class="{0}" style="width:{1:.2f}%" title="{0}: {2}"></i>)", kind, 100 * time / longest,
             spell_time(time));
  }
  return Html(R"(<div class="bar">{}</div>)", html);
}

Html legend(std::initializer_list<std::pair<std::string_view, std::string_view>> entries) {
  Html html;
  for (const auto& [kind, meaning] : entries) html.add(R"(<span><i class="{}"></i>{}</span>)", kind, meaning);
  return Html(R"(<p class="legend">{}</p>)", html);
}

Html show(const Statement& statement, std::string_view classes) {
  Html details;
  for (const std::string& detail : statement.details) details.add("<p>{}</p>", detail);
  return Html(R"(<section class="statement {}"><h2>{}</h2>{}</section>)"
              "\n",
              classes, statement.headline, details);
}

Html show_notes(const Notes& notes) {
  if (notes.empty()) return {};
  Html items;
  for (const std::string& note : notes) items.add(R"(<li class="text">{}</li>)", note);
  return Html(R"(<section class="notes"><h2>About the input</h2><ul>{}</ul></section>)"
              "\n",
              items);
}

Html draw_strip(const RankLateness& rank, Time darkest) {
  Html cells;
  for (size_t slice = 0; slice < kTimeSlices; ++slice) {
    const double shade = static_cast<double>(rank.own_by_slice[slice]) / static_cast<double>(darkest);
    if (shade >= 0.01)
      cells.add(R"(<rect x="{}" width="1" height="1" opacity="{:.2f}"/>)", slice, std::min(shade, 1.0));
  }
  return Html(
      R"(<svg class="strip" viewBox="0 0 {} 1" preserveAspectRatio="none" shape-rendering="crispEdges">{}</svg>)",
      kTimeSlices, cells);
}

Html show_ranks(const Job& job, const Lateness& lateness) {
  // The scales have a floor, so that the jitter of a balanced job looks as slight as it is.
  const Time run = lateness.end - lateness.start;
  Time longest = run / 20;
  Time darkest = run / static_cast<Time>(2 * kTimeSlices) + 1;
  for (const RankLateness& rank : lateness.ranks) {
    longest = std::max(longest, rank.own + rank.inherited);
    if (rank.holds_up)
      darkest = std::min(darkest, *std::max_element(rank.own_by_slice.begin(), rank.own_by_slice.end()));
  }
  const Html headings(
      R"(<th>Rank</th><th class="left">Process</th><th>Arrives last</th><th>By</th><th>Own delay</th>)"
      R"(<th>Inherited</th><th>Waits</th><th class="wide">Lateness</th>)"
      R"(<th class="wide">Own delay, from 0 to {}</th>)",
      spell_time(run));
  Html html = table(headings, lateness.ranks.size(), [&](size_t index) {
    const RankLateness& rank = lateness.ranks[index];
    return Html(
        R"(<tr class="{}"><td>{}</td><td class="left faint">{}</td><td title="{} of {}">{}</td><td>{}</td>)"
        R"(<td class="cause">{}</td><td title="{}">{}</td><td>{}</td><td>{}</td><td>{}</td></tr>)",
        rank.holds_up ? "blamed" : "", name_of(job, rank.member), process_of(job, rank.member),
        spell_count(rank.times_last), count_of(rank.operations, "operation"),
        spell_share(rank.times_last, rank.operations), spell_time(rank.margin), spell_time(rank.own),
        rank.inherits_from ? "mostly from " + name_of(job, *rank.inherits_from) : "",
        spell_time(rank.inherited), spell_time(rank.waited),
        bar({{"own", 1.0 * rank.own}, {"inherited", 1.0 * rank.inherited}}, longest),
        draw_strip(rank, darkest));
  });
  html.add("{}", legend({{"own", "Own delay: it spent longer outside calls than the others"},
                         {"inherited", "Inherited: it was held up in earlier calls"}}));
  return html;
}

Html show_costs(std::vector<Cost> costs) {
  const auto total = [](const Cost& cost) { return cost.spent.queueing + cost.spent.running(); };
  std::stable_sort(costs.begin(), costs.end(),
                   [](const Cost& a, const Cost& b) { return a.spent.running() > b.spent.running(); });
  double longest = 0;
  double running = 0;
  for (const Cost& cost : costs) {
    longest = std::max(longest, total(cost));
    running += cost.spent.running();
  }
  const Html headings(
      R"(<th>Collective</th><th>Ranks</th><th>Size</th><th>Operations</th><th>One transfer</th>)"
      R"(<th>Bus GB/s</th><th>Time</th><th>Share</th><th class="wide"></th>)");
  Html html = table(headings, costs.size(), [&](size_t index) {
    const Cost& cost = costs[index];
    const Spent& spent = cost.spent;
    const Html times =
        cost.time == 0
            ? Html(R"(<td colspan="5" class="left faint">not timed</td>)")
            : Html("<td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td>", spell_time(cost.time),
                   spell_bandwidth(cost), spell_time(spent.running()), spell_share(spent.running(), running),
                   bar({{"transfer", spent.transfer},
                        {"waiting", spent.waiting},
                        {"queueing", spent.queueing}},
                       longest));
    return Html("<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td>{}</tr>", cost.collective->name, cost.ranks,
                spell_sizes(cost), spell_count(cost.operations), times);
  });
  html.add("{}", legend({{"transfer", "Transfer"},
                         {"waiting", "Waiting for the last rank"},
                         {"queueing", "Queued behind other work"}}));
  return html;
}

std::string spell_members(const Job& job, const Communicator& communicator) {
  std::vector<std::pair<int, int>> ranges;
  for (const auto& [rank, index] : communicator.members) {
    const Member& member = job.members[index];
    if (member.communicator != 0) return count_of(communicator.size, "rank");
    if (ranges.empty() || ranges.back().second + 1 != member.rank) ranges.emplace_back(member.rank, 0);
    ranges.back().second = member.rank;
  }
  return spell_rank_ranges(ranges);
}

Html show_communicators(const Job& job, const Lateness& lateness) {
  const Html headings(
      R"(<th>Name</th><th class="left">Members</th><th>Operations</th><th class="left">Most often last</th>)");
  return table(headings, job.communicators.size(), [&](size_t index) {
    const Communicator& communicator = job.communicators[index];
    const auto& [operations, times_last] = lateness.communicators[index];
    Html last;
    if (!times_last.empty()) {
      const auto [rank, times] =
          *std::max_element(times_last.begin(), times_last.end(),
                            [](const auto& a, const auto& b) { return a.second < b.second; });
      last.add(R"({}, at {} <span class="faint">(its rank {})</span>)",
               name_of(job, communicator.members.at(rank)), spell_share(times, operations), rank);
    }
    const bool is_named = !communicator.name.empty();
    return Html(
        R"(<tr><td class="{}">{}</td><td class="left text">{}</td><td>{}</td><td class="left">{}</td></tr>)",
        is_named ? "text" : "faint", is_named ? communicator.name : "unnamed",
        spell_members(job, communicator), spell_count(operations), last);
  });
}

Html show_clocks(const std::vector<Clock>& clocks, Time start) {
  if (clocks.size() < 2) return {};
  return table(
      Html("<th>Clock</th><th>Ahead at the start by</th><th>Drift</th>"), clocks.size(), [&](size_t index) {
        const Clock& clock = clocks[index];
        const bool has_drift = clock.offset.knots.size() > 1;
        return Html(R"(<tr><td class="text">{}</td><td>{}</td><td>{}</td></tr>)", clock.name,
                    clock.is_known ? spell_time(clock.offset.at(start + clock.offset.at(start))) : "unknown",
                    has_drift ? fmt::format("{:.1f} ppm", 1e6 * clock.offset.drift()) : "");
      });
}

Html show_traces(const Findings& findings) {
  const Job& job = findings.job;
  return Html("{}{}{}{}{}",
              section("ranks", "Who arrives last",
                      "How often each rank is the last to begin an operation, and by how much it then "
                      "typically trails the median rank.",
                      show_ranks(job, findings.lateness)),
              section("time", "Time by collective and size",
                      "Time is summed over operations, and averaged over their ranks. One transfer is the "
                      "median from the last arrival to the last end.",
                      show_costs(findings.costs)),
              section("bandwidth", "Bandwidth against size",
                      "Bus bandwidth as in nccl-tests, without the wait for late ranks.",
                      draw_bandwidth(findings.costs)),
              section("communicators", "Communicators", "Ranks are numbered as in the first.",
                      show_communicators(job, findings.lateness)),
              section("clocks", "Clocks",
                      "Times are corrected by these differences, which the operations themselves reveal.",
                      show_clocks(findings.clocks, findings.lateness.start)));
}

}  // namespace

void write_page(const Findings& findings, std::ostream& out) {
  const Job& job = findings.job;
  const bool has_calls = !job.calls.empty();
  Html body;
  for (const Statement& divergence : state_divergences(findings, kMostRowsOnPage))
    body.add("{}", show(divergence, body.str().empty() ? "alarm" : "alarm aside"));
  if (has_calls)
    body.add("{}",
             show(state_verdict(findings), findings.lateness.ranks.front().holds_up ? "alarm" : "calm"));
  if (findings.recordings > 0 && findings.divergences.empty())
    body.add("{}", show({state_agreement(findings)}, has_calls ? "calm aside" : "calm"));
  body.add("{}", show_notes(findings.notes));
  if (has_calls) body.add("{}", show_traces(findings));

  const std::string extent = has_calls
                                 ? fmt::format("{} · {} · {} in {}", count_of(job.members.size(), "rank"),
                                               count_of(job.communicators.size(), "communicator"),
                                               count_of(job.operations.size(), "operation"),
                                               spell_time(findings.lateness.end - findings.lateness.start))
                                 : count_of(findings.recordings, "recording");
  out << R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
)"
#include "page_style.inc"
      << Html(R"(</style><title>Weft report: {0}</title></head><body>
<header><h1>Weft report</h1><span class="text">{0}</span><span>{1}</span></header>
{2}</body></html>
)",
              findings.folder, extent, body)
             .str();
}

}  // namespace weft::cli::report
