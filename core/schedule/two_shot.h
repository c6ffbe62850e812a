// AllReduce and Reduce in two hops: each rank folds one share in rank order, then hands it out.
// A rank moves 2 (n-1) / n of the buffer each way.
#pragma once

#include "schedule/step.h"

namespace weft::schedule::two_shot {

constexpr bool wants_result(const Shape& shape, int rank) {
  return shape.collective != Collective::reduce || rank == shape.root;
}

constexpr Extent extent(const Shape& shape, int rank) {
  return {shared_out_rounds(shape), wants_result(shape, rank) ? 2 * shape.ranks - 1 : shape.ranks};
}

constexpr Step step(const Shape& shape, int rank, Index at) {
  const int n = shape.ranks;
  const int owner = wrap(at.phase < n ? rank + 1 + at.phase : rank + n - 1 - at.phase, n);
  const auto [offset, count] = share_of(shape, at.round, owner);
  if (count == 0) return {};
  // In place, the input is overwritten only by the owner's answer, which comes after the owner has read it.
  if (at.phase < n - 1) return {.count = count, .source = input(offset), .to = only(owner), .stable = true};
  if (at.phase >= n)
    return {.count = count, .from = only(owner), .target = output(offset), .result = Content::final};
  return {.count = count,
          .from = everyone(shape),
          .source = input(offset),
          .target = wants_result(shape, rank) ? output(offset) : Place{},
          .to = shape.collective == Collective::reduce ? only(shape.root) : everyone(shape),
          .result = Content::final,
          .stable = wants_result(shape, rank)};
}

}  // namespace weft::schedule::two_shot
