#include "report/clocks.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <queue>

#include "report/statistics.h"

namespace weft::cli::report {
namespace {

constexpr Time kNever = std::numeric_limits<Time>::max();
// Knots any closer would take jitter for drift.
constexpr Time kShortestWindow = 250'000'000;
constexpr int kFewestInWindow = 16;

// What one operation says of how far a clock is ahead of another.
struct Sighting {
  Time at = 0;  // By the clock that is seen.
  std::optional<Time> at_least, at_most;
  std::optional<Time> likely;  // Ranks that all need each other end at about the same time,
  Time doubt = 0;              // and the more nearly so the shorter the transfer.
};

using Sightings = std::vector<Sighting>;
using Ties = std::map<std::pair<uint32_t, uint32_t>, Sightings>;

// The part in an operation of the ranks that share a clock.
struct Part {
  Time last_giver_began = -kNever;
  Time first_taker_ended = kNever;
  bool has_root = false;

  bool gives() const { return last_giver_began != -kNever; }
  bool takes() const { return first_taker_ended != kNever; }
};

// By clock. There are none if the operation proves nothing.
std::map<uint32_t, Part> parts_of(const Operation& operation, const Job& job) {
  std::map<uint32_t, Part> parts;
  const Call& first = operation.front();
  const Flow flow = first.collective->flow;
  if (flow == Flow::unknown || (first.bytes == 0 && first.collective != kBarrier) || !is_timed(operation))
    return parts;
  for (const Call& call : operation) {
    Part& part = parts[job.trace_of(call).clock];
    if (flow != Flow::from_root || call.is_root)
      part.last_giver_began = std::max(part.last_giver_began, call.began);
    if (flow != Flow::to_root || call.is_root)
      part.first_taker_ended = std::min(part.first_taker_ended, call.ended);
    part.has_root |= call.is_root;
  }
  return parts;
}

Sighting sight(const Part& from, const Part& seen, Flow flow) {
  Sighting sighting{.at = seen.takes() ? seen.first_taker_ended : seen.last_giver_began};
  if (seen.gives() && from.takes()) sighting.at_least = seen.last_giver_began - from.first_taker_ended;
  if (seen.takes() && from.gives()) sighting.at_most = seen.first_taker_ended - from.last_giver_began;
  if (flow == Flow::all_to_all) {
    sighting.likely = seen.first_taker_ended - from.first_taker_ended;
    sighting.doubt = std::min(*sighting.at_most - *sighting.likely, *sighting.likely - *sighting.at_least);
  }
  return sighting;
}

// Each clock of an operation is compared with one other, which keeps the work linear.
Ties find_ties(const Job& job) {
  Ties ties;
  for (const Operation& operation : job.operations) {
    const Flow flow = operation.front().collective->flow;
    const auto parts = parts_of(operation, job);
    const auto hub = std::find_if(parts.begin(), parts.end(), [&](const auto& part) {
      return flow == Flow::all_to_all || part.second.has_root;
    });
    if (hub == parts.end()) continue;
    for (const auto& [clock, part] : parts) {
      if (clock == hub->first) continue;
      ties[{hub->first, clock}].push_back(sight(hub->second, part, flow));
      ties[{clock, hub->first}].push_back(sight(part, hub->second, flow));
    }
  }
  return ties;
}

// Processes of one machine share a clock, unless calls end there before their data was sent. Time namespaces
// and GPUs' timers do that.
std::vector<Clock> assign_clocks(Job& job) {
  std::vector<Clock> clocks;
  const auto assign = [&](const auto& is_on_its_own) {
    clocks.clear();
    std::map<std::string, uint32_t> shared;
    for (Trace& trace : job.traces) {
      const bool is_alone = trace.boot.empty() || is_on_its_own(trace);
      trace.clock = is_alone ? clocks.size() : shared.emplace(trace.boot, clocks.size()).first->second;
      if (trace.clock == clocks.size()) clocks.push_back({.name = is_alone ? trace.process() : trace.host});
    }
  };
  assign([](const Trace&) { return false; });
  std::vector<size_t> tested(clocks.size()), contradicted(clocks.size());
  for (const Operation& operation : job.operations) {
    for (const auto& [clock, part] : parts_of(operation, job)) {
      ++tested[clock];
      contradicted[clock] += part.first_taker_ended < part.last_giver_began ? 1 : 0;
    }
  }
  assign([&](const Trace& trace) { return 100 * contradicted[trace.clock] > tested[trace.clock]; });
  return clocks;
}

Offset::Knot estimate(std::span<const Sighting> window, double drift) {
  const Time middle = window[window.size() / 2].at;
  Time at_least = -kNever;
  Time at_most = kNever;
  std::vector<std::pair<Time, Time>> guesses;  // Each after its doubt.
  for (const Sighting& sighting : window) {
    const Time drifted = std::llround(drift * static_cast<double>(sighting.at - middle));
    if (sighting.at_least) at_least = std::max(at_least, *sighting.at_least - drifted);
    if (sighting.at_most) at_most = std::min(at_most, *sighting.at_most - drifted);
    if (sighting.likely) guesses.emplace_back(sighting.doubt, *sighting.likely - drifted);
  }
  const bool has_both_bounds = at_least != -kNever && at_most != kNever;
  if (has_both_bounds && (guesses.empty() || at_least > at_most))
    return {middle, at_least + (at_most - at_least) / 2};
  std::sort(guesses.begin(), guesses.end());
  std::vector<Time> best((guesses.size() + 1) / 2);
  for (size_t i = 0; i < best.size(); ++i) best[i] = guesses[i].second;
  // With traffic one way only there is no guess, and the clocks are trusted as far as they can be right.
  return {middle, std::clamp(median(std::move(best)), at_least, at_most)};
}

Offset fit(Sightings sightings) {
  std::sort(sightings.begin(), sightings.end(), [](const auto& a, const auto& b) { return a.at < b.at; });
  std::vector<std::span<const Sighting>> windows;
  const auto is_enough = [](auto first, auto end) {
    return end - first >= kFewestInWindow && std::prev(end)->at - first->at >= kShortestWindow;
  };
  auto first = sightings.begin();
  for (auto end = first; end != sightings.end(); ++end) {
    if (!is_enough(first, end) || !is_enough(end, sightings.end())) continue;
    windows.emplace_back(first, end);
    first = end;
  }
  windows.emplace_back(first, sightings.end());
  // The first pass finds the drift, which the second takes out within each window.
  Offset offset;
  for (int pass = 0; pass < 2; ++pass) {
    const double drift = offset.drift();
    offset.knots.clear();
    for (const auto& window : windows) offset.knots.push_back(estimate(window, drift));
  }
  return offset;
}

// Ties that bound an offset from both sides come first, and then those with more operations.
std::pair<bool, size_t> strength(const Sightings& sightings) {
  const auto has = [&](auto bound) {
    return std::any_of(sightings.begin(), sightings.end(), [&](const Sighting& s) { return s.*bound; });
  };
  return {has(&Sighting::at_least) && has(&Sighting::at_most), sightings.size()};
}

}  // namespace

double Offset::drift() const {
  if (knots.size() < 2) return 0;
  return static_cast<double>(knots.back().ahead - knots.front().ahead) /
         static_cast<double>(knots.back().at - knots.front().at);
}

Time Offset::at(Time time) const {
  if (knots.empty()) return 0;
  const auto next =
      std::partition_point(knots.begin(), knots.end(), [&](const Knot& knot) { return knot.at <= time; });
  const Knot& from = next == knots.begin() ? *next : *std::prev(next);
  const double rate =
      next == knots.begin() || next == knots.end()
          ? drift()
          : static_cast<double>(next->ahead - from.ahead) / static_cast<double>(next->at - from.at);
  return from.ahead + std::llround(rate * static_cast<double>(time - from.at));
}

std::vector<Clock> align_clocks(Job& job) {
  std::vector<Clock> clocks = assign_clocks(job);
  clocks[0].is_known = true;
  if (clocks.size() == 1) return clocks;

  // A spanning tree of the strongest ties.
  Ties ties = find_ties(job);
  std::priority_queue<std::pair<std::pair<bool, size_t>, Ties::key_type>> frontier;
  const auto reach_from = [&](uint32_t clock) {
    for (auto tie = ties.lower_bound({clock, 0}); tie != ties.end() && tie->first.first == clock; ++tie)
      frontier.emplace(strength(tie->second), tie->first);
  };
  for (reach_from(0); !frontier.empty();) {
    const auto [from, to] = frontier.top().second;
    frontier.pop();
    if (clocks[to].is_known) continue;
    clocks[to].offset = fit(std::move(ties[{from, to}]));
    clocks[to].is_known = true;
    for (Offset::Knot& knot : clocks[to].offset.knots)
      knot.ahead += clocks[from].offset.at(knot.at - knot.ahead);
    reach_from(to);
  }

  for (Call& call : job.calls) {
    const Clock& clock = clocks[job.trace_of(call).clock];
    call.issued = clock.aligned(call.issued);
    call.began = std::max(call.issued, clock.aligned(call.began));
    call.ended = std::max(call.began + 1, clock.aligned(call.ended));
  }
  return clocks;
}

}  // namespace weft::cli::report
