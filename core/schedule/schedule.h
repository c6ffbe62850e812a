// The one entry to all schedules.
#pragma once

#include "schedule/hierarchical.h"
#include "schedule/log_step.h"
#include "schedule/one_shot.h"
#include "schedule/ring.h"
#include "schedule/step.h"
#include "schedule/tree.h"
#include "schedule/two_shot.h"

namespace weft::schedule {

// Whether the shape's algorithm can run its collective. The other functions take only such shapes, with a
// count above 0 but for AlltoAllv, Send and Recv.
constexpr bool serves(const Shape& shape) {
  using enum Collective;
  if (shape.algorithm == Algorithm::one_shot) return true;
  if (shape.ranks == 1) return false;
  if (shape.algorithm == Algorithm::hierarchical) return hierarchical::serves(shape);
  switch (shape.collective) {
    case all_reduce:
    case barrier:
      return true;
    case reduce:
      return shape.algorithm != Algorithm::log_step;
    case broadcast:
      return shape.algorithm == Algorithm::ring || shape.algorithm == Algorithm::tree;
    case all_gather:
    case reduce_scatter:
      return shape.algorithm == Algorithm::ring ||
             (shape.algorithm == Algorithm::log_step && log_step::block_slice(shape) > 0);
    default:
      return false;
  }
}

// Whether each element is folded in one step, in rank order, so that no partial result travels.
constexpr bool folds_at_once(const Shape& shape) {
  return shape.algorithm == Algorithm::one_shot || shape.algorithm == Algorithm::two_shot;
}

constexpr bool needs_scratch(const Shape& shape) {
  return shape.algorithm == Algorithm::hierarchical ||
         (shape.algorithm == Algorithm::log_step && has_blocks(shape.collective));
}

constexpr Extent extent(const Shape& shape, int rank) {
  switch (shape.algorithm) {
    case Algorithm::one_shot:
      return one_shot::extent(shape, rank);
    case Algorithm::two_shot:
      return two_shot::extent(shape, rank);
    case Algorithm::ring:
      return ring::extent(shape, rank);
    case Algorithm::tree:
      return tree::extent(shape, rank);
    case Algorithm::log_step:
      return log_step::extent(shape, rank);
    case Algorithm::hierarchical:
      break;
  }
  return hierarchical::extent(shape, rank);
}

constexpr Step step(const Shape& shape, int rank, Index at) {
  switch (shape.algorithm) {
    case Algorithm::one_shot:
      return one_shot::step(shape, rank, at);
    case Algorithm::two_shot:
      return two_shot::step(shape, rank, at);
    case Algorithm::ring:
      return ring::step(shape, rank, at);
    case Algorithm::tree:
      return tree::step(shape, rank, at);
    case Algorithm::log_step:
      return log_step::step(shape, rank, at);
    case Algorithm::hierarchical:
      break;
  }
  return hierarchical::step(shape, rank, at);
}

constexpr Index after(Index at, Extent extent) {
  return at.phase + 1 < extent.phases ? Index{at.round, at.phase + 1} : Index{at.round + 1, 0};
}

}  // namespace weft::schedule
