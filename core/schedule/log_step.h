// About log2 n exchanges, with a partner twice as far away each time: the fewest messages for small calls.
// AllReduce is recursive doubling. AllGather is Bruck's algorithm, and ReduceScatter the same run backwards.
#pragma once

#include <bit>

#include "schedule/step.h"

namespace weft::schedule::log_step {

constexpr int floor_log2(int n) { return static_cast<int>(std::bit_width(static_cast<unsigned>(n))) - 1; }
constexpr int ceil_log2(int n) { return floor_log2(2 * n - 1); }

// Ranks past the largest power of two hand their input to a partner in the first phase, and get the result
// from it in the last.
constexpr Step all_reduce(const Shape& shape, int rank, Index at) {
  const int stages = floor_log2(shape.ranks);
  const auto doubling = static_cast<int>(std::bit_floor(static_cast<unsigned>(shape.ranks)));
  const auto [offset, count] = piece_of_round(shape.count, shape.slice, at.round);
  const bool last = at.phase == 2 * stages;
  if (rank >= doubling) {
    const Peers partner = only(rank - doubling);
    if (at.phase == 0) return {.count = count, .source = input(offset), .to = partner, .stable = true};
    return last ? Step{.count = count, .from = partner, .target = output(offset), .result = Content::final}
                : Step{};
  }
  const bool has_extra = rank + doubling < shape.ranks;
  const Peers extra = has_extra ? only(rank + doubling) : Peers{};
  if (at.phase == 0) {
    if (!has_extra) return {};
    return {.count = count,
            .from = extra,
            .source = input(offset),
            .target = output(offset),
            .result = Content::partial};
  }
  const int stage = (at.phase - 1) / 2;
  const Peers partner = only(rank ^ (1 << stage));
  const bool raw = stage == 0 && !has_extra;
  const Place so_far = raw ? input(offset) : output(offset);
  if (at.phase % 2 == 1) {
    return {.count = count, .source = so_far, .to = partner, .result = raw ? Content::raw : Content::partial};
  }
  return {.count = count,
          .from = partner,
          .source = so_far,
          .target = output(offset),
          .to = last ? extra : Peers{},
          .result = last ? Content::final : Content::partial,
          .stable = last};
}

// A message carries up to half of all blocks, so a round takes this much of each. Zero if they cannot fit.
constexpr size_t block_slice(const Shape& shape) { return shape.slice / (shape.ranks / 2); }

// In Bruck's algorithm, block j of the scratch belongs to the rank j ahead of this one.
struct BruckStage {
  int distance;
  size_t blocks;
};

constexpr BruckStage bruck_stage(int ranks, int stage) {
  return {1 << stage, smaller(1 << stage, ranks - (1 << stage))};
}

constexpr Step all_gather(const Shape& shape, int rank, Index at) {
  const int n = shape.ranks;
  const auto [offset, count] = piece_of_round(shape.count, block_slice(shape), at.round);
  Step step{.count = count, .result = Content::final};
  if (at.phase == 0) {
    step.source = input(offset);
    step.target = scratch(0);
  } else if (const int j = at.phase - 1 - 2 * ceil_log2(n); j >= 0) {
    step.source = scratch(j * count);
    step.target = output(wrap(rank + j, n) * shape.count + offset);
  } else {
    const auto [distance, blocks] = bruck_stage(n, (at.phase - 1) / 2);
    step.count *= blocks;
    if (at.phase % 2 == 1) {
      step.source = scratch(0);
      step.to = only(wrap(rank - distance, n));
    } else {
      step.from = only(wrap(rank + distance, n));
      step.target = scratch(distance * count);
    }
  }
  return step;
}

constexpr Step reduce_scatter(const Shape& shape, int rank, Index at) {
  const int n = shape.ranks;
  const auto [offset, count] = piece_of_round(shape.count, block_slice(shape), at.round);
  Step step{.count = count, .result = Content::partial};
  if (at.phase < n) {
    step.source = input(wrap(rank + at.phase, n) * shape.count + offset);
    step.target = scratch(at.phase * count);
    return step;
  }
  const auto [distance, blocks] = bruck_stage(n, ceil_log2(n) - 1 - (at.phase - n) / 2);
  step.count *= blocks;
  if ((at.phase - n) % 2 == 0) {
    step.source = scratch(distance * count);
    step.to = only(wrap(rank + distance, n));
  } else {
    step.from = only(wrap(rank - distance, n));
    step.source = scratch(0);
    step.target = distance == 1 ? output(offset) : scratch(0);
    if (distance == 1) step.result = Content::final;
  }
  return step;
}

constexpr Extent extent(const Shape& shape, int /*rank*/) {
  const int n = shape.ranks;
  switch (shape.collective) {
    case Collective::all_gather:
      return {pieces(shape.count, block_slice(shape)), 1 + 2 * ceil_log2(n) + n};
    case Collective::reduce_scatter:
      return {pieces(shape.count, block_slice(shape)), n + 2 * ceil_log2(n)};
    default:
      return {pieces(shape.count, shape.slice), 1 + 2 * floor_log2(n)};
  }
}

constexpr Step step(const Shape& shape, int rank, Index at) {
  switch (shape.collective) {
    case Collective::all_gather:
      return all_gather(shape, rank, at);
    case Collective::reduce_scatter:
      return reduce_scatter(shape, rank, at);
    default:
      return all_reduce(shape, rank, at);
  }
}

}  // namespace weft::schedule::log_step
