#include "schedule/prices.h"

#include <algorithm>
#include <cmath>

#include "schedule/schedule.h"

namespace weft::schedule {
namespace {

// Prices in microseconds.
struct Prices {
  double hop;      // Waiting for a message that depends on an earlier one.
  double message;  // Sending or receiving one.
  double byte;     // Sending or receiving one.
};
constexpr Prices kSharedMemory{.hop = 0.3, .message = 0.05, .byte = 4e-5};
constexpr Prices kNetwork{.hop = 15, .message = 3, .byte = 2e-4};
// A machine's ranks share its interface, which is assumed to carry 100 Gb/s each way.
constexpr double kWireByte = 4e-5;
// Of one thread block. They are assumed, not measured.
constexpr Prices kGpuLink{.hop = 3, .message = 0.5, .byte = 5e-5};
constexpr Prices kFlaggedGpuLink{.hop = 1.5, .message = 0.25, .byte = 2e-4};
constexpr double kCrowdedHop = 5;  // A turn of the scheduler, against one rank's share of a core.
constexpr double kFoldedByte = 5e-6;
constexpr double kFoldedNarrowElement = 5e-5;

const Prices& prices_of(const Fabric& fabric, bool networked, Protocol protocol) {
  if (networked) return kNetwork;
  if (!fabric.is_gpu()) return kSharedMemory;
  return protocol == Protocol::ll ? kFlaggedGpuLink : kGpuLink;
}

// What one rank does. Bytes are in units of the call's count.
struct Work {
  double hops;
  double moved;  // Sent plus received.
  double folded;
  double messages_per_round;
};

// A rank with a core of its own holds the others up by its own work, so the busiest one counts.
// Crowded ranks of one machine take turns, so the mean counts.
Work work(const Fabric& fabric, const Shape& shape) {
  const bool mean = fabric.crowded && fabric.machines == 1;
  const double n = shape.ranks;
  const double others = n - 1;
  const double copies = fabric.networked ? others : 1;  // Of a message for everyone.
  const double depth = log_step::floor_log2(shape.ranks);
  const double edges = 2 * others / n;  // The mean number of neighbours in any tree or chain.
  const auto rooted = [&](double hops, double busiest_degree) {
    const double degree = mean ? edges : busiest_degree;
    return Work{hops, degree, degree, degree};
  };
  const bool is_rooted = is_one_way(shape.collective);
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
      if (has_blocks(shape.collective)) return {others, 2 * others, 2 * others, 2 * others};
      return {2 * others, 2 * edges, edges, 4 * others};
    case Algorithm::tree: {
      const Work one_way = rooted(depth, std::min(3.0, others));
      return is_rooted ? one_way : Work{2 * depth, 2 * one_way.moved, one_way.folded, 2 * one_way.moved};
    }
    case Algorithm::log_step: {
      const double stages = log_step::ceil_log2(shape.ranks);
      if (has_blocks(shape.collective))
        return {stages, 2 * others + n, 2 * others, 2 * stages};  // With the pass through scratch.
      return {2 * stages - depth, 2 * stages, 2 * stages, 2 * stages};
    }
    case Algorithm::hierarchical:
      break;  // It is priced by its parts.
  }
  return {};
}

double folding(const Demand& demand, double count) {
  if (!reduces(demand.collective)) return 0;
  return demand.narrow_float ? count * kFoldedNarrowElement
                             : count * static_cast<double>(demand.element_bytes) * kFoldedByte;
}

double hop_of(const Fabric& fabric, const Prices& prices) {
  return prices.hop + (fabric.crowded ? kCrowdedHop : 0);
}

double flat_price(const Fabric& fabric, const Demand& demand, const Shape& shape, const Prices& prices) {
  const Work done = work(fabric, shape);
  const auto count = static_cast<double>(shape.count);
  const double bytes = count * static_cast<double>(demand.element_bytes);
  const auto rounds = static_cast<double>(extent(shape, 0).rounds);
  const double hop = hop_of(fabric, prices);
  // A tree or a chain overlaps its rounds, and pays for each hop once, with a slice in tow.
  const bool pipelined = shape.algorithm == Algorithm::tree || is_one_way(shape.collective);
  const double waiting = pipelined ? done.hops * hop + (done.hops - 1) * 2 * bytes / rounds * prices.byte
                                   : done.hops * hop * rounds;
  return waiting + done.messages_per_round * rounds * prices.message + done.moved * bytes * prices.byte +
         done.folded * folding(demand, count);
}

// The links that a shape runs on.
struct Routes {
  Prices near;       // Within a machine.
  Prices far;        // The same, if there is no network.
  double wire_byte;  // Of a machine's network interface, for all the channels of one rank.
};

Routes routes_of(const Fabric& fabric, const Shape& shape, const Correction& correction) {
  Routes routes{prices_of(fabric, false, shape.protocol), prices_of(fabric, fabric.networked, shape.protocol),
                fabric.networked ? kWireByte * (fabric.is_gpu() ? shape.channels : 1) : 0};
  routes.far.hop = std::max(0.0, routes.far.hop + correction.per_hop);
  routes.far.byte *= correction.slowdown;
  routes.wire_byte *= correction.slowdown;
  return routes;
}

// The part of a flat schedule's messages that cross the network.
struct Crossing {
  double mean;
  double busiest;  // Of the rank that holds the others up.
  double awaited;  // Of its hops.
};

Crossing crossing_of(const Seating& seating, const Shape& shape) {
  const double together = seating.hierarchy().largest;
  if (shape.algorithm == Algorithm::ring) {
    const double exits = seating.ring_exits() / together;
    return {exits, seating.smallest() == 1 ? 1 : std::max(0.5, exits), exits};
  }
  if (shape.algorithm == Algorithm::log_step && !has_blocks(shape.collective)) {
    const double stages = 1 - static_cast<double>(seating.local_stages()) / log_step::ceil_log2(shape.ranks);
    return {stages, stages, stages};
  }
  const double ranks = shape.ranks;
  return {(ranks - together) / (ranks - 1), (ranks - seating.smallest()) / (ranks - 1), 1};
}

// For a flat schedule, which takes whichever route its ranks' numbers lead to.
Prices blended(const Fabric& fabric, const Shape& shape, const Routes& routes) {
  if (!fabric.networked || !fabric.seating) return routes.far;
  const Crossing crossing = crossing_of(*fabric.seating, shape);
  return {.hop = std::lerp(routes.near.hop, routes.far.hop, crossing.awaited),
          .message = std::lerp(routes.near.message, routes.far.message, crossing.busiest),
          .byte = std::max(std::lerp(routes.near.byte, routes.far.byte, crossing.busiest),
                           routes.wire_byte * crossing.mean * fabric.seating->hierarchy().largest)};
}

// The time on the rails and the time in the largest machine, as if they never overlapped.
double hierarchical_price(const Fabric& fabric, const Demand& demand, const Shape& shape,
                          const Routes& routes) {
  const Hierarchy& hierarchy = *shape.hierarchy;
  const bool in_blocks = has_blocks(shape.collective);
  const bool both_ways = !in_blocks && !is_one_way(shape.collective);
  Shape rail = hierarchical::among_machines(shape);
  const size_t rounds = extent(rail, 0).rounds;
  const int passes = hierarchical::passes(shape);
  const size_t pieces_in_all = rounds * passes * hierarchical::pieces_in_round(shape);
  const size_t rails = in_blocks ? hierarchy.rails
                                 : smaller(hierarchy.rails, pieces(shape.count / pieces_in_all, shape.grain));
  rail.slice = shape.slice;
  if (!in_blocks) rail.count = pieces(shape.count, rails);
  Prices far = routes.far;
  far.byte = std::max(far.byte, routes.wire_byte * static_cast<double>(rails));

  // A rank has a turn for each shard. It waits for more while the tours fill, unless they follow one another.
  const auto shards = static_cast<double>(pieces_in_all * rails);
  const double turns = shards + static_cast<double>((both_ways ? rounds : 1) * (hierarchy.largest - rails));
  const double count = static_cast<double>(shape.count) * (in_blocks ? shape.ranks : 1) / shards;
  const double turn = hop_of(fabric, routes.near) + 2 * routes.near.message +
                      2 * count * static_cast<double>(demand.element_bytes) * routes.near.byte;
  return passes * flat_price(fabric, demand, rail, far) +
         turns * ((both_ways ? 2 : 1) * turn + 2 * folding(demand, count));
}

double corrected_price(const Fabric& fabric, const Demand& demand, Shape shape,
                       const Correction& correction) {
  if (fabric.is_gpu()) shape.count = pieces(shape.count, shape.channels);  // Its blocks work side by side.
  const Routes routes = routes_of(fabric, shape, correction);
  return correction.per_call + (shape.algorithm == Algorithm::hierarchical
                                    ? hierarchical_price(fabric, demand, shape, routes)
                                    : flat_price(fabric, demand, shape, blended(fabric, shape, routes)));
}

}  // namespace

LinkFigures link_figures(const Fabric& fabric, bool networked) {
  const Prices& prices = prices_of(fabric, networked, Protocol::simple);
  return {prices.hop, 1e-3 / prices.byte};
}

double price(const Fabric& fabric, const Demand& demand, const Shape& shape) {
  const Correction correction =
      fabric.corrections
          ? (*fabric.corrections)[static_cast<size_t>(shape.algorithm)][static_cast<size_t>(shape.protocol)]
          : Correction();
  return corrected_price(fabric, demand, shape, correction);
}

Algorithm cheapest_across(const Fabric& fabric, const Demand& demand, Shape shape) {
  std::pair<double, Algorithm> cheapest{INFINITY, Algorithm::ring};
  for (const Algorithm across : hierarchical::kWaysAcross) {
    shape.across = across;
    if (serves(shape)) cheapest = std::min(cheapest, {corrected_price(fabric, demand, shape, {}), across});
  }
  return cheapest.second;
}

}  // namespace weft::schedule
