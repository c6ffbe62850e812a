// Each rank hears from the one before it and sends to the one after: the fewest links and the least data,
// for n-1 hops (AllReduce: twice that).
#pragma once

#include "schedule/step.h"

namespace weft::schedule::ring {

// A piece of data's way around the ring: it gathers contributions at the first `folding` stops, the last of
// which has the result, and that is delivered there and at the remaining stops.
struct Journey {
  int stop;  // This rank's.
  int folding;
  int stops;
};

constexpr Step visit(const Shape& shape, int rank, Journey journey, size_t count, size_t in, size_t out) {
  if (count == 0) return {};
  const bool first = journey.stop == 0;
  const bool complete = journey.stop >= journey.folding - 1;
  return {.count = count,
          .from = first ? Peers{} : only(wrap(rank - 1, shape.ranks)),
          .source = journey.stop < journey.folding ? input(in) : Place{},
          .target = complete ? output(out) : Place{},
          .to = journey.stop == journey.stops - 1 ? Peers{} : only(wrap(rank + 1, shape.ranks)),
          .result = complete ? Content::final
                    : first  ? Content::raw
                             : Content::partial,
          .stable = first || complete};
}

constexpr Extent extent(const Shape& shape, int /*rank*/) {
  switch (shape.collective) {
    case Collective::broadcast:
    case Collective::reduce:
      return {pieces(shape.count, shape.slice), 1};
    case Collective::all_gather:
    case Collective::reduce_scatter:
      return {pieces(shape.count, shape.slice), shape.ranks};
    default:
      return {shared_out_rounds(shape), 2 * shape.ranks - 1};
  }
}

constexpr Step step(const Shape& shape, int rank, Index at) {
  const int n = shape.ranks;
  const auto [offset, count] = piece_of_round(shape.count, shape.slice, at.round);
  switch (shape.collective) {
    case Collective::broadcast:
      return visit(shape, rank, {wrap(rank - shape.root, n), 1, n}, count, offset, offset);
    case Collective::reduce:
      return visit(shape, rank, {wrap(rank - shape.root - 1, n), n, n}, count, offset, offset);
    case Collective::all_gather:
      return visit(shape, rank, {at.phase, 1, n}, count, offset,
                   wrap(rank - at.phase, n) * shape.count + offset);
    case Collective::reduce_scatter:
      return visit(shape, rank, {at.phase, n, n}, count, wrap(rank - 1 - at.phase, n) * shape.count + offset,
                   offset);
    default: {
      const Range share = share_of(shape, at.round, wrap(rank - 1 - wrap(at.phase, n), n));
      return visit(shape, rank, {at.phase, n, 2 * n - 1}, share.count, share.offset, share.offset);
    }
  }
}

}  // namespace weft::schedule::ring
