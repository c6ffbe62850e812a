// What the `metrics` profiler counts, and how that reads in Prometheus's text format.
#pragma once

#include <array>
#include <map>
#include <span>

#include "common/call.h"

namespace weft::profilers::metrics {

// In nanoseconds: 1, 2 and 5 times each power of ten, from a microsecond to ten seconds.
inline constexpr auto kDurationBounds = [] {
  std::array<uint64_t, 22> bounds{1'000, 2'000, 5'000};
  for (size_t i = 3; i < bounds.size(); ++i) bounds[i] = 10 * bounds[i - 3];
  return bounds;
}();

// Of the calls of one function and one class of size.
struct Totals {
  void add(const Call& call, uint64_t call_bytes);

  uint64_t calls = 0;
  uint64_t errors = 0;
  uint64_t bytes = 0;
  uint64_t queued = 0;  // These three are nanoseconds.
  uint64_t waited = 0;
  uint64_t ran = 0;
  std::array<uint64_t, kDurationBounds.size() + 1> durations{};
};

// The least power of 4 that is no smaller, or 0.
uint64_t size_class(uint64_t bytes);

// Of one rank of one communicator.
struct Tally {
  std::string labels;
  uint64_t in_flight = 0;
  std::map<std::pair<weftFunc_t, uint64_t>, Totals> totals{};  // By function and class of size.
};

std::string labels_of(const Communicator& communicator);

std::string exposition(std::span<const Tally> tallies);

}  // namespace weft::profilers::metrics
