// Timing calls under a table, or with a choice forced. All ranks call each function together.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/memory.h"
#include "bench/handles.h"
#include "bench/workspace.h"
#include "tune/agenda.h"
#include "tune/choice.h"

namespace weft::cli::tuning {

// What this process's `table` tuner reads. It lies in memory, so the ranks need no shared file system.
class TrialTable {
 public:
  // Must precede the first communicator.
  TrialTable();

  // For communicators that are made from now on.
  void append(const std::string& text) const;

 private:
  Fd file_;
};

class Stopwatch {
 public:
  Stopwatch(const Workspace& space, const Workspace::Needs& needs, int rank, int ranks);

  int count_machines() const;

  // What the call gets when nothing is forced.
  Choice choice(const Case& call) const;

  // All that a tuner could give it.
  std::vector<Choice> choices(const Case& call) const;

  // How many calls in a row take long enough to be timed.
  int calls_to_time(const Case& call) const;

  // For one call, on the slowest rank.
  double microseconds(const Case& call, std::optional<Choice> forced, int calls) const;

 private:
  void force(const Case& call, std::optional<Choice> choice) const;
  void wait() const;
  double largest_among_ranks(double value) const;

  const Workspace& space_;
  int rank_;
  int ranks_;
  Communicator comm_;
  std::deque<Registration> registrations_;
};

}  // namespace weft::cli::tuning
