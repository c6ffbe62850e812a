#include "schedule/cost_model.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "schedule/schedule.h"

namespace weft::schedule {
namespace {

// Up to this many ranks on one machine, narrow floats are rounded once unless NCCL_ALGO says otherwise.
constexpr int kRanksThatRoundOnce = 16;

// A share smaller than this is not worth a message of its own.
constexpr size_t kGrainBytes = 1024;

// Prices in microseconds.
struct Prices {
  double hop;      // Waiting for a message that depends on an earlier one.
  double message;  // Sending or receiving one.
  double byte;     // Sending or receiving one.
};
constexpr Prices kSharedMemory{.hop = 0.3, .message = 0.05, .byte = 4e-5};
constexpr Prices kNetwork{.hop = 15, .message = 3, .byte = 2e-4};
constexpr double kCrowdedHop = 5;  // A turn of the scheduler, against one rank's share of a core.
constexpr double kFoldedByte = 5e-6;
constexpr double kFoldedNarrowElement = 5e-5;

// What one rank does. Bytes are in units of the call's count.
struct Work {
  double hops;
  double moved;  // Sent plus received.
  double folded;
  double messages_per_round;
};

// A rank with a core of its own holds the others up by its own work, so the busiest one counts.
// Crowded ranks take turns, so the mean counts.
Work work(const Fabric& fabric, const Shape& shape) {
  const bool mean = fabric.crowded;
  const double n = shape.ranks;
  const double others = n - 1;
  const double copies = fabric.networked ? others : 1;  // Of a message for everyone.
  const double depth = log_step::floor_log2(shape.ranks);
  const double edges = 2 * others / n;  // The mean number of neighbours in any tree or chain.
  const auto rooted = [&](double hops, double busiest_degree) {
    const double degree = mean ? edges : busiest_degree;
    return Work{hops, degree, degree, degree};
  };
  const bool is_rooted = shape.collective == Collective::broadcast || shape.collective == Collective::reduce;
  const bool has_blocks =
      shape.collective == Collective::all_gather || shape.collective == Collective::reduce_scatter;
  switch (shape.algorithm) {
    case Algorithm::one_shot:
      if (shape.collective == Collective::broadcast) return rooted(1, copies);
      if (is_rooted) return rooted(1, others);
      return {1, others + (shape.collective == Collective::reduce_scatter ? others : copies), n, 2 * others};
    case Algorithm::two_shot: {
      const double owners = std::min<double>(n, pieces(shape.count, shape.grain));
      const double sharing = mean ? n : owners;
      const double messages = 2 * others * (mean ? 2 * owners / n : 1 + (owners - 1) / others);
      return {2, (others + copies) / sharing + 2 * (owners - 1) / owners, n / sharing, messages};
    }
    case Algorithm::ring:
      if (is_rooted) return rooted(others, std::min(2.0, others));
      if (has_blocks) return {others, 2 * others, 2 * others, 2 * others};
      return {2 * others, 2 * edges, edges, 4 * others};
    case Algorithm::tree: {
      const Work one_way = rooted(depth, std::min(3.0, others));
      return is_rooted ? one_way : Work{2 * depth, 2 * one_way.moved, one_way.folded, 2 * one_way.moved};
    }
    case Algorithm::log_step: {
      const double stages = log_step::ceil_log2(shape.ranks);
      if (has_blocks)
        return {stages, 2 * others + n, 2 * others, 2 * stages};  // With the pass through scratch.
      return {2 * stages - depth, 2 * stages, 2 * stages, 2 * stages};
    }
  }
  return {};
}

// Where data flows one way, a receiver can start on one slice while the sender writes the next.
size_t slice_bytes(const Fabric& fabric, const Demand& demand) {
  constexpr size_t kSlicesToOverlap = 8;
  constexpr size_t kSmallestSlice = 32 << 10;
  const bool one_way = demand.collective == Collective::broadcast || demand.collective == Collective::reduce;
  if (!one_way || fabric.crowded || fabric.networked) return fabric.message_bytes;
  const size_t wanted = std::bit_floor(demand.count * demand.element_bytes / kSlicesToOverlap);
  return std::min(fabric.message_bytes, std::max(kSmallestSlice, wanted));
}

}  // namespace

std::optional<Shape> shape_for(const Fabric& fabric, const Demand& demand, Algorithm algorithm) {
  const Shape shape{.collective = demand.collective,
                    .algorithm = algorithm,
                    .ranks = fabric.ranks,
                    .count = demand.count,
                    .slice = slice_bytes(fabric, demand) / demand.element_bytes,
                    .grain = kGrainBytes / demand.element_bytes};
  if (!serves(shape)) return std::nullopt;
  if (reduces(demand.collective) && demand.collective != Collective::barrier && !folds_at_once(shape)) {
    const bool rounds_once = demand.narrow_float && fabric.machines == 1 &&
                             fabric.ranks <= kRanksThatRoundOnce &&
                             !fabric.allowed.excludes_direct(demand.collective);
    if (fabric.deterministic || rounds_once) return std::nullopt;
  }
  return shape;
}

double estimate_microseconds(const Fabric& fabric, const Demand& demand, const Shape& shape) {
  const Prices& prices = fabric.networked ? kNetwork : kSharedMemory;
  const Work done = work(fabric, shape);
  const auto count = static_cast<double>(demand.count);
  const double bytes = count * static_cast<double>(demand.element_bytes);
  const auto rounds = static_cast<double>(extent(shape, 0).rounds);
  const double hop = prices.hop + (fabric.crowded ? kCrowdedHop : 0);
  // A tree or a chain overlaps its rounds, and pays for each hop once, with a slice in tow.
  const bool pipelined = shape.algorithm == Algorithm::tree || shape.collective == Collective::broadcast ||
                         shape.collective == Collective::reduce;
  const double waiting = pipelined ? done.hops * hop + (done.hops - 1) * 2 * bytes / rounds * prices.byte
                                   : done.hops * hop * rounds;
  const double fold = demand.narrow_float ? count * kFoldedNarrowElement : bytes * kFoldedByte;
  return waiting + done.messages_per_round * rounds * prices.message + done.moved * bytes * prices.byte +
         (reduces(demand.collective) ? done.folded * fold : 0);
}

Shape choose(const Fabric& fabric, const Demand& demand) {
  std::optional<Shape> best;
  double lowest = 0;
  for (const Algorithm algorithm : kAlgorithms) {
    if (fabric.ranks > 1 && !fabric.allowed.allows(demand.collective, algorithm)) continue;
    const auto shape = shape_for(fabric, demand, algorithm);
    if (!shape) continue;
    const double estimate = estimate_microseconds(fabric, demand, *shape);
    if (!best || estimate < lowest) {
      best = shape;
      lowest = estimate;
    }
  }
  if (!best) {
    fail(ncclInvalidUsage, "NCCL_ALGO allows no algorithm that can run {}{}", name(demand.collective),
         fabric.deterministic ? " under WEFT_DETERMINISTIC=1" : "");
  }
  return *best;
}

}  // namespace weft::schedule
