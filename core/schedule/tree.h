// A pipelined binary tree: Reduce goes up it, Broadcast down, and AllReduce both ways at once.
// log2 n hops each way, and a rank moves up to three times the buffer.
#pragma once

#include <bit>

#include "schedule/step.h"

namespace weft::schedule::tree {

struct Node {
  Peers parent;
  Peers children;
  int depth;
};

// Ranks are numbered like a binary heap, starting at the root.
constexpr Node node(const Shape& shape, int rank) {
  const int n = shape.ranks;
  const int position = wrap(rank - shape.root, n);
  const int first_child = 2 * position + 1;
  return {.parent = position == 0 ? Peers{} : only(wrap(shape.root + (position - 1) / 2, n)),
          .children = first_child >= n
                          ? Peers{}
                          : Peers{wrap(shape.root + first_child, n), first_child + 1 < n ? 2 : 1},
          .depth = static_cast<int>(std::bit_width(static_cast<unsigned>(position + 1))) - 1};
}

// Rounds by which the way down trails the way up, so that a rank works on while a slice visits the root.
constexpr size_t lag(const Node& self) { return 2 * static_cast<size_t>(self.depth); }

constexpr Step up(const Node& self, Range part, Peers from_root_to) {
  if (part.count == 0) return {};
  Step step{.count = part.count, .from = self.children, .source = input(part.offset), .to = self.parent};
  if (self.depth == 0) {
    step.target = output(part.offset);
    step.to = from_root_to;
    step.result = Content::final;
  } else if (self.children.count > 0) {
    step.result = Content::partial;
  }
  step.stable = step.result != Content::partial;
  return step;
}

constexpr Step down(const Node& self, Range part) {
  return {.count = part.count,
          .from = self.parent,
          .source = self.depth == 0 ? input(part.offset) : Place{},
          .target = output(part.offset),
          .to = self.children,
          .result = Content::final,
          .stable = true};
}

constexpr Extent extent(const Shape& shape, int rank) {
  const size_t slices = pieces(shape.count, shape.slice);
  if (is_one_way(shape.collective)) return {slices, 1};
  const Node self = node(shape, rank);
  return {slices + lag(self), self.depth == 0 ? 1 : 2};
}

constexpr Step step(const Shape& shape, int rank, Index at) {
  const Node self = node(shape, rank);
  const auto part = [&](size_t i) { return piece_of_round(shape.count, shape.slice, i); };
  if (shape.collective == Collective::broadcast) return down(self, part(at.round));
  if (shape.collective == Collective::reduce) return up(self, part(at.round), {});
  if (at.phase == 0) return up(self, part(at.round), self.children);
  return at.round < lag(self) ? Step{} : down(self, part(at.round - lag(self)));
}

}  // namespace weft::schedule::tree
