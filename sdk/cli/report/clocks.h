// Puts the machines of a job on one time axis, from what their calls prove about each other.
#pragma once

#include <string>
#include <vector>

#include "report/job.h"

namespace weft::cli::report {

// How far one clock is ahead of another: straight between its knots, and at the mean rate beyond them.
struct Offset {
  struct Knot {
    Time at = 0;
    Time ahead = 0;
  };
  std::vector<Knot> knots;

  double drift() const;
  Time at(Time time) const;
};

struct Clock {
  std::string name;       // Of the machine, or of a process whose times contradict its neighbours'.
  Offset offset;          // From the first clock.
  bool is_known = false;  // Otherwise no operation ties it to that one, and it is taken as it is.

  Time aligned(Time time) const { return time - offset.at(time); }
};

// Gives each trace its clock, and moves the times of the calls to the first one.
std::vector<Clock> align_clocks(Job& job);

}  // namespace weft::cli::report
