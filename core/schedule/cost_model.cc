#include "schedule/cost_model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "base/error.h"
#include "schedule/prices.h"
#include "schedule/schedule.h"

namespace weft::schedule {
namespace {

// Up to this many ranks on one machine, narrow floats are rounded once unless the user steers otherwise.
constexpr int kRanksThatRoundOnce = 16;

// Across machines, a larger job avoids schedules that link a rank to all others.
constexpr int kRanksThatLinkAllPairs = 32;

// A share smaller than this is not worth a message of its own.
constexpr size_t kGrainBytes = 1024;
static_assert(kChunkUnit % kGrainBytes == 0);

constexpr size_t kLlChunkBytes = 8 << 10;

// Where LL and LL128 only narrow what a link may do, they are never taken to be quicker than Simple.
constexpr std::array kProtocolSurcharges{1.02, 1.01, 1.0};

// Where data flows one way, a receiver can start on one slice while the sender writes the next.
size_t slice_bytes(const Fabric& fabric, const Demand& demand) {
  constexpr size_t kSlicesToOverlap = 8;
  constexpr size_t kSmallestSlice = 32 << 10;
  if (!is_one_way(demand.collective) || fabric.crowded || fabric.networked || fabric.is_gpu())
    return fabric.message_bytes;
  const size_t wanted = std::bit_floor(demand.count * demand.element_bytes / kSlicesToOverlap);
  return std::min(fabric.message_bytes, std::max(kSmallestSlice, wanted));
}

Shape usual_shape(const Fabric& fabric, const Demand& demand, Algorithm algorithm, Protocol protocol) {
  Shape shape{
      .collective = demand.collective,
      .algorithm = algorithm,
      .protocol = protocol,
      .channels = static_cast<uint8_t>(usual_channels(fabric, demand.count * demand.element_bytes, protocol)),
      .ranks = fabric.ranks,
      .count = demand.count,
      .slice = std::min(slice_bytes(fabric, demand), largest_chunk(fabric, protocol)) / demand.element_bytes,
      .grain = kGrainBytes / demand.element_bytes};
  if (algorithm == Algorithm::hierarchical && fabric.seating) {
    shape.hierarchy = &fabric.seating->hierarchy();
    shape.across = cheapest_across(fabric, demand, shape);
  }
  return shape;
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
      if (algorithm == Algorithm::hierarchical && !fabric.seating)
        return "it needs several machines or sockets, and several ranks on one of them";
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

const char* reservation_about(const Fabric& fabric, Algorithm algorithm) {
  if (algorithm == Algorithm::hierarchical && !fabric.networked)
    return "the model has no price for the way between sockets";
  const bool links_all_pairs = algorithm == Algorithm::one_shot || algorithm == Algorithm::two_shot;
  return links_all_pairs && fabric.machines > 1 && fabric.ranks > kRanksThatLinkAllPairs
             ? "it links a rank to all others"
             : nullptr;
}

Shape choose(const Fabric& fabric, const Demand& demand) {
  std::optional<Shape> best;
  std::pair<bool, double> lowest;
  for (const Algorithm algorithm : kAlgorithms) {
    for (const Protocol protocol : {Protocol::simple, Protocol::ll128, Protocol::ll}) {
      const Shape shape = usual_shape(fabric, demand, algorithm, protocol);
      const Hindrance hindered = hindrance(fabric, demand, shape);
      if (hindered == Hindrance::protocol_unwanted || hindered == Hindrance::unselected) continue;
      if (hindered != Hindrance::none) break;
      const std::pair cost(reservation_about(fabric, algorithm) != nullptr,
                           estimate_microseconds(fabric, demand, shape));
      if (!best || cost < lowest) {
        best = shape;
        lowest = cost;
      }
      if (!fabric.corrections && !fabric.is_gpu()) break;  // The remaining protocols cost more.
    }
  }
  if (!best) refuse_call(fabric, demand);
  return *best;
}

}  // namespace weft::schedule
