// Where the time goes, by collective and size.
#pragma once

#include <vector>

#include "report/job.h"

namespace weft::cli::report {

// Sums over operations, of the mean over each one's ranks.
struct Spent {
  double queueing = 0;  // Issued, and not yet running.
  double waiting = 0;   // Running before the last rank has arrived.
  double transfer = 0;

  double running() const { return waiting + transfer; }
};

// The operations of one collective, among one number of ranks, with sizes up to the same power of two.
struct Cost {
  const Collective* collective = nullptr;
  int ranks = 0;
  uint64_t least_bytes = 0, most_bytes = 0;
  size_t operations = 0;
  Spent spent;
  // Medians, from the last arrival to the last end. They are 0 if no operation was timed.
  double time = 0;
  double bus_bandwidth = 0;  // In GB/s.
};

// By collective, ranks and size.
std::vector<Cost> find_costs(const Job& job);

}  // namespace weft::cli::report
