#include "schedule/cost_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "base/error.h"
#include "schedule/schedule.h"

namespace weft::schedule {
namespace {

// Up to this many ranks on one machine, narrow floats are rounded once unless the user steers otherwise.
constexpr int kRanksThatRoundOnce = 16;

// A share smaller than this is not worth a message of its own.
constexpr size_t kGrainBytes = 1024;
static_assert(kChunkUnit % kGrainBytes == 0);

constexpr size_t kLlChunkBytes = 8 << 10;

// Prices in microseconds.
struct Prices {
  double hop;      // Waiting for a message that depends on an earlier one.
  double message;  // Sending or receiving one.
  double byte;     // Sending or receiving one.
};
constexpr Prices kSharedMemory{.hop = 0.3, .message = 0.05, .byte = 4e-5};
constexpr Prices kNetwork{.hop = 15, .message = 3, .byte = 2e-4};
// Of one thread block. They are assumed, not measured.
constexpr Prices kGpuLink{.hop = 3, .message = 0.5, .byte = 5e-5};
constexpr Prices kFlaggedGpuLink{.hop = 1.5, .message = 0.25, .byte = 2e-4};
constexpr double kCrowdedHop = 5;  // A turn of the scheduler, against one rank's share of a core.
// Where LL and LL128 only narrow what a link may do, they are never taken to be quicker than Simple.
constexpr std::array kProtocolSurcharges{1.02, 1.01, 1.0};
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
  if (!one_way || fabric.crowded || fabric.networked || fabric.is_gpu()) return fabric.message_bytes;
  const size_t wanted = std::bit_floor(demand.count * demand.element_bytes / kSlicesToOverlap);
  return std::min(fabric.message_bytes, std::max(kSmallestSlice, wanted));
}

double price(const Fabric& fabric, const Demand& demand, Shape shape) {
  if (fabric.is_gpu()) shape.count = pieces(shape.count, shape.channels);  // Its blocks work side by side.
  const Correction correction =
      fabric.corrections
          ? (*fabric.corrections)[static_cast<size_t>(shape.algorithm)][static_cast<size_t>(shape.protocol)]
          : Correction();
  Prices prices = prices_of(fabric, fabric.networked, shape.protocol);
  prices.hop = std::max(0.0, prices.hop + correction.per_hop);
  prices.byte *= correction.slowdown;
  const Work done = work(fabric, shape);
  const auto count = static_cast<double>(shape.count);
  const double bytes = count * static_cast<double>(demand.element_bytes);
  const auto rounds = static_cast<double>(extent(shape, 0).rounds);
  const double hop = prices.hop + (fabric.crowded ? kCrowdedHop : 0);
  // A tree or a chain overlaps its rounds, and pays for each hop once, with a slice in tow.
  const bool pipelined = shape.algorithm == Algorithm::tree || shape.collective == Collective::broadcast ||
                         shape.collective == Collective::reduce;
  const double waiting = pipelined ? done.hops * hop + (done.hops - 1) * 2 * bytes / rounds * prices.byte
                                   : done.hops * hop * rounds;
  const double fold = demand.narrow_float ? count * kFoldedNarrowElement : bytes * kFoldedByte;
  return correction.per_call + waiting + done.messages_per_round * rounds * prices.message +
         done.moved * bytes * prices.byte + (reduces(demand.collective) ? done.folded * fold : 0);
}

Shape usual_shape(const Fabric& fabric, const Demand& demand, Algorithm algorithm, Protocol protocol) {
  return {
      .collective = demand.collective,
      .algorithm = algorithm,
      .protocol = protocol,
      .channels = static_cast<uint8_t>(usual_channels(fabric, demand.count * demand.element_bytes, protocol)),
      .ranks = fabric.ranks,
      .count = demand.count,
      .slice = std::min(slice_bytes(fabric, demand), largest_chunk(fabric, protocol)) / demand.element_bytes,
      .grain = kGrainBytes / demand.element_bytes};
}

// A lone rank only copies, whatever is asked of it.
Steering::Wish wish_for(const Fabric& fabric, Collective collective, Parameter parameter) {
  return fabric.ranks > 1 ? fabric.steering.wish(collective, parameter) : Steering::Wish();
}

enum class Hindrance {
  none,
  does_not_serve,
  algorithm_unwanted,
  protocol_unwanted,
  unselected,
  determinism,
  rounding
};

Hindrance hindrance(const Fabric& fabric, const Demand& demand, const Shape& shape) {
  const Steering::Wish algorithms = wish_for(fabric, demand.collective, Parameter::algorithm);
  if (!serves(shape)) return Hindrance::does_not_serve;
  if (!algorithms.allows(shape.algorithm)) return Hindrance::algorithm_unwanted;
  if (!wish_for(fabric, demand.collective, Parameter::protocol).allows(shape.protocol))
    return Hindrance::protocol_unwanted;
  if (!demand.selection.allows(shape.algorithm, shape.protocol)) return Hindrance::unselected;
  if (!reduces(demand.collective) || demand.collective == Collective::barrier || folds_at_once(shape))
    return Hindrance::none;
  if (fabric.deterministic) return Hindrance::determinism;
  const auto may_use = [&](Algorithm one) {
    return algorithms.allows(one) && demand.selection.allows(one, shape.protocol);
  };
  const bool may_fold_at_once =
      may_use(Algorithm::one_shot) ||
      (demand.collective != Collective::reduce_scatter && may_use(Algorithm::two_shot));
  const bool rounds_once =
      demand.narrow_float && fabric.machines == 1 && fabric.ranks <= kRanksThatRoundOnce && may_fold_at_once;
  return rounds_once ? Hindrance::rounding : Hindrance::none;
}

[[noreturn]] void refuse_call(const Fabric& fabric, const Demand& demand) {
  const Steering::Wish protocols = wish_for(fabric, demand.collective, Parameter::protocol);
  if (std::none_of(kProtocols.begin(), kProtocols.end(),
                   [&](Protocol one) { return protocols.allows(one); })) {
    fail(ncclInvalidUsage, "{} allows no protocol for {}",
         Steering::source(protocols.by, Parameter::protocol), name(demand.collective));
  }
  std::vector<const char*> able;
  for (const Algorithm algorithm : kAlgorithms) {
    const Shape shape = usual_shape(fabric, demand, algorithm, Protocol::simple);
    if (serves(shape) && (!fabric.deterministic || !reduces(demand.collective) || folds_at_once(shape)))
      able.push_back(name(algorithm));
  }
  fail(ncclInvalidUsage, "{} allows no algorithm that can run {}{}; those that can are {}",
       Steering::source(wish_for(fabric, demand.collective, Parameter::algorithm).by, Parameter::algorithm),
       name(demand.collective), fabric.deterministic ? " under WEFT_DETERMINISTIC=1" : "",
       fmt::join(able, ", "));
}

}  // namespace

LinkFigures link_figures(const Fabric& fabric, bool networked) {
  const Prices& prices = prices_of(fabric, networked, Protocol::simple);
  return {prices.hop, 1e-3 / prices.byte};
}

int usual_channels(const Fabric& fabric, size_t bytes, Protocol protocol) {
  // What keeps one block's threads busy for a single pass.
  const size_t bytes_for_block = protocol == Protocol::ll && !fabric.networked ? 4 << 10 : 32 << 10;
  return fabric.is_gpu() ? smaller(pieces(bytes, bytes_for_block), fabric.blocks) : 1;
}

size_t largest_chunk(const Fabric& fabric, Protocol protocol) {
  return protocol == Protocol::ll ? std::min(kLlChunkBytes, fabric.message_bytes) : fabric.message_bytes;
}

std::optional<Shape> shape_for(const Fabric& fabric, const Demand& demand, Algorithm algorithm,
                               Protocol protocol) {
  const Shape shape = usual_shape(fabric, demand, algorithm, protocol);
  return hindrance(fabric, demand, shape) == Hindrance::none ? std::optional(shape) : std::nullopt;
}

std::string why_not(const Fabric& fabric, const Demand& demand, Algorithm algorithm, Protocol protocol) {
  const auto ruled_out = [&](Parameter parameter) {
    return fmt::format("{} rules it out",
                       Steering::source(wish_for(fabric, demand.collective, parameter).by, parameter));
  };
  switch (hindrance(fabric, demand, usual_shape(fabric, demand, algorithm, protocol))) {
    case Hindrance::does_not_serve:
      return fmt::format("it cannot run {} among {} ranks", name(demand.collective), fabric.ranks);
    case Hindrance::algorithm_unwanted:
      return ruled_out(Parameter::algorithm);
    case Hindrance::protocol_unwanted:
      return ruled_out(Parameter::protocol);
    case Hindrance::unselected:
      return "the call's algSelection rules it out";
    case Hindrance::determinism:
      return "WEFT_DETERMINISTIC=1 rules it out";
    case Hindrance::rounding:
      return "it would round a narrow float more than once";
    case Hindrance::none:
      break;
  }
  return "";
}

Shape with_chunk(const Fabric& fabric, const Demand& demand, const Shape& shape, size_t chunk_bytes) {
  Shape resized = shape;
  const size_t whole_units = chunk_bytes / kChunkUnit * kChunkUnit;
  resized.slice =
      std::clamp(whole_units, kChunkUnit, largest_chunk(fabric, shape.protocol)) / demand.element_bytes;
  return serves(resized) ? resized : shape;
}

double estimate_microseconds(const Fabric& fabric, const Demand& demand, const Shape& shape) {
  double microseconds = price(fabric, demand, shape);
  if (shape.protocol == Protocol::ll) {
    Shape in_long_messages = shape;
    in_long_messages.slice = slice_bytes(fabric, demand) / demand.element_bytes;
    microseconds = std::max(microseconds, price(fabric, demand, in_long_messages));
  }
  return microseconds * kProtocolSurcharges[static_cast<size_t>(shape.protocol)];
}

Shape choose(const Fabric& fabric, const Demand& demand) {
  std::optional<Shape> best;
  double lowest = 0;
  for (const Algorithm algorithm : kAlgorithms) {
    for (const Protocol protocol : {Protocol::simple, Protocol::ll128, Protocol::ll}) {
      const Shape shape = usual_shape(fabric, demand, algorithm, protocol);
      const Hindrance hindered = hindrance(fabric, demand, shape);
      if (hindered == Hindrance::protocol_unwanted || hindered == Hindrance::unselected) continue;
      if (hindered != Hindrance::none) break;
      const double estimate = estimate_microseconds(fabric, demand, shape);
      if (!best || estimate < lowest) {
        best = shape;
        lowest = estimate;
      }
      if (!fabric.corrections && !fabric.is_gpu()) break;  // The remaining protocols cost more.
    }
  }
  if (!best) refuse_call(fabric, demand);
  return *best;
}

}  // namespace weft::schedule
