// Who arrives late, and whether that is its own doing.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "report/job.h"

namespace weft::cli::report {

inline constexpr size_t kTimeSlices = 96;

// A rank is late by the time from an operation's median arrival to its own.
struct RankLateness {
  uint32_t member = 0;
  size_t operations = 0;  // Those that it shares with another traced rank.
  size_t times_last = 0;
  Time margin = 0;     // Its median lateness when it is last.
  Time own = 0;        // What it spent longer than the others outside calls.
  Time inherited = 0;  // What it was held up for in earlier calls.
  Time waited = 0;
  std::optional<uint32_t> inherits_from;  // The member at the root of most of that.
  const Call* longest_at = nullptr;       // Its longest delay of its own.
  Time longest = 0;
  bool holds_up = false;  // Its own lateness is repeated, and stands out.
  std::array<Time, kTimeSlices> own_by_slice{};
};

struct CommunicatorLateness {
  size_t operations = 0;
  std::map<int, size_t> times_last;  // By rank.
};

struct Lateness {
  Time start = 0, end = 0;          // Of the job's calls.
  std::vector<RankLateness> ranks;  // The most at fault first.
  std::vector<CommunicatorLateness> communicators;
};

Lateness find_lateness(const Job& job);

}  // namespace weft::cli::report
