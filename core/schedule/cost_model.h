// Chooses a schedule. Every input is one that all ranks share, so they all choose alike.
#pragma once

#include <optional>

#include "schedule/algorithm_filter.h"
#include "schedule/step.h"

namespace weft::schedule {

// What a communicator runs on.
struct Fabric {
  int ranks = 1;
  int machines = 1;
  bool networked = false;  // Some ranks reach each other through a net plugin.
  bool crowded = false;    // Somewhere ranks outnumber their cores.
  bool deterministic = false;
  size_t message_bytes = 0;  // The most that a link's message holds: a multiple of 1 KiB.
  AlgorithmFilter allowed;
};

// A call, as far as it matters to the choice. Data that is not reduced counts as single bytes.
struct Demand {
  Collective collective = Collective::all_reduce;
  size_t count = 0;
  size_t element_bytes = 1;
  bool narrow_float = false;

  bool operator==(const Demand&) const = default;
};

// The shape that the algorithm would run with, or nothing where it cannot serve the call or would break a
// promise about rounding.
std::optional<Shape> shape_for(const Fabric& fabric, const Demand& demand, Algorithm algorithm);

double estimate_microseconds(const Fabric& fabric, const Demand& demand, const Shape& shape);

// The allowed shape with the lowest estimate. Throws ncclInvalidUsage if NCCL_ALGO leaves none.
Shape choose(const Fabric& fabric, const Demand& demand);

}  // namespace weft::schedule
