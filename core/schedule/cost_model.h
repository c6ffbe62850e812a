// Chooses a schedule. Every input is one that all ranks share, so they all choose alike.
#pragma once

#include <optional>
#include <string>

#include "schedule/seating.h"
#include "schedule/steering.h"
#include "schedule/step.h"

namespace weft::schedule {

// What the model takes a link to be like.
struct LinkFigures {
  double hop_microseconds;
  double gigabytes_per_second;
};

// How a tuner says that one algorithm and protocol differ from that.
struct Correction {
  double per_call = 0;  // Microseconds more.
  double per_hop = 0;
  double slowdown = 1;  // Of the link's bytes.
};
using Corrections = std::array<std::array<Correction, kProtocols.size()>, kAlgorithms.size()>;

// What a communicator runs on.
struct Fabric {
  int ranks = 1;
  int machines = 1;        // By their names, whether or not their ranks can share memory.
  bool networked = false;  // Some ranks reach each other through a net plugin.
  bool crowded = false;    // Somewhere ranks outnumber their cores.
  bool deterministic = false;
  size_t message_bytes = 0;  // The most that a link's message holds: a multiple of 1 KiB.
  Steering steering;
  std::optional<Corrections> corrections;
  int blocks = 0;                          // On GPUs, the most that a rank may use.
  std::shared_ptr<const Seating> seating;  // Null if the ranks form no hierarchy.

  bool is_gpu() const { return blocks > 0; }
};

// Of its links through a network, or of its others. On GPUs they are those of one channel.
LinkFigures link_figures(const Fabric& fabric, bool networked);

inline int most_channels(const Fabric& fabric) { return fabric.is_gpu() ? fabric.blocks : kMostChannels; }

// For a call of that many bytes, or of that many for each rank.
int usual_channels(const Fabric& fabric, size_t bytes, Protocol protocol);

// A call, as far as it matters to the choice. Data that is not reduced counts as single bytes.
struct Demand {
  Collective collective = Collective::all_reduce;
  size_t count = 0;
  size_t element_bytes = 1;
  bool narrow_float = false;
  bool in_windows = false;  // Only a tuner cares.
  Selection selection;

  bool operator==(const Demand&) const = default;
};

// The shape that the two would run with. Nothing where they cannot serve the call, the steering rules them
// out, or they would break a promise about rounding; why_not then says which.
std::optional<Shape> shape_for(const Fabric& fabric, const Demand& demand, Algorithm algorithm,
                               Protocol protocol = Protocol::simple);
std::string why_not(const Fabric& fabric, const Demand& demand, Algorithm algorithm, Protocol protocol);

// In bytes.
size_t largest_chunk(const Fabric& fabric, Protocol protocol);

// The shape with messages as near that size as can be.
Shape with_chunk(const Fabric& fabric, const Demand& demand, const Shape& shape, size_t chunk_bytes);

double estimate_microseconds(const Fabric& fabric, const Demand& demand, const Shape& shape);

// Why the model takes the algorithm only if nothing else is allowed; null for most.
const char* reservation_about(const Fabric& fabric, Algorithm algorithm);

// The shape with the lowest estimate. Throws ncclInvalidUsage if the steering leaves none.
Shape choose(const Fabric& fabric, const Demand& demand);

}  // namespace weft::schedule
