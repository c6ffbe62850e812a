// Where a job that hung or was killed went wrong.
#pragma once

#include "replay/recording.h"

namespace weft::cli::recorded {

// Its texts hold communicators' and hosts' names as they are.
struct Divergence {
  std::string communicator;
  std::vector<int> ranks_at_fault;  // Of that communicator. Empty if nothing tells the ranks apart.
  std::string headline;
  std::vector<std::string> details;
};

// The first call of each row that differs, is missing or did not succeed. Causes come before their effects.
std::vector<Divergence> find_divergences(const Job& job);

}  // namespace weft::cli::recorded
