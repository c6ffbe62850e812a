// Proves a schedule for one call, by running every rank on symbolic data. No hash or sample stands in for a
// value, so a verdict is exact. It shows that:
// - every output element gets the right source element of the right ranks, each once, and that all ranks of
//   an AllReduce compute it alike;
// - steps stay inside their buffers, read only what has been written, and leave the input alone;
// - messages fit a slice, have the length that their receivers expect, and are all consumed;
// - nothing deadlocks when a link holds kLinkDepth messages;
// - `Step::result` and `Step::stable` are true, and so is folds_at_once().
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "schedule/schedule.h"

namespace weft::schedule::proof {

struct Schedule {
  std::function<Extent(const Shape&, int rank)> extent = schedule::extent;
  std::function<Step(const Shape&, int rank, Index)> step = schedule::step;
};

// Each rank's shape. They may differ in `in_place`, in the blocks of an AlltoAllv, and in Send and Recv.
using Call = std::vector<Shape>;

inline Call on_every_rank(const Shape& shape) {
  Call call(shape.ranks, shape);
  return call;
}

struct Verdict {
  std::string reason;  // The first fault, such as "rank 2, round 0, phase 3: ..."; empty if there is none.

  bool proven() const { return reason.empty(); }
};

Verdict check(const Call& call, const Schedule& schedule = {});

}  // namespace weft::schedule::proof
