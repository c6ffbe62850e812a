// Follows waits from rank to rank, and from one communicator to the next, to where they end.
#pragma once

#include "status/picture.h"

namespace weft::cli::status {

// Ranks that are stuck in the same call.
struct Wait {
  const Communicator* communicator;
  comm::Strand strand;  // Of the one that has waited longest.
  std::vector<int> ranks;
  std::vector<int> late;  // Those that have not joined it, or do not answer.
  std::string aside;      // What keeps the first of those in another communicator, if anything does.
};

struct Cause {
  enum class Kind { mismatch, failure, cycle, silent, late, slow, init };
  static constexpr std::array kKindNames{"mismatch", "failure", "cycle", "silent", "late", "slow", "init"};

  Kind kind;
  const Communicator* communicator;
  std::vector<int> ranks;
  std::string summary;
  std::vector<size_t> waits;  // What it holds up, nearest first.
  size_t cycle_length = 0;    // So many of those form the cycle, each waiting for the next.
};

struct Diagnosis {
  std::vector<Wait> waits;
  std::vector<Cause> causes;  // In the order of their kinds.
};

Diagnosis diagnose(const Picture& picture);

}  // namespace weft::cli::status
