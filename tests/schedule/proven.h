#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "schedule/checker.h"

namespace weft::schedule::proof {

enum class Placement : uint8_t { apart, in_place, mixed };
inline constexpr std::array kPlacements{Placement::apart, Placement::in_place, Placement::mixed};

inline Call placed(const Shape& shape, Placement placement) {
  Call call = on_every_rank(shape);
  for (int rank = 0; rank < shape.ranks; ++rank) {
    const bool wanted = placement == Placement::mixed ? rank % 3 == 1 : placement == Placement::in_place;
    call[rank].in_place = wanted && shape.collective != Collective::all_to_all;
  }
  return call;
}

// The checker's verdict on Weft's own schedule, with what it takes to repeat a failure.
inline testing::AssertionResult proven(const Call& call) {
  const Verdict verdict = check(call);
  if (verdict.proven()) return testing::AssertionSuccess();
  std::string in_place;
  for (const Shape& shape : call) in_place += shape.in_place ? '1' : '0';
  const Shape& shape = call[0];
  return testing::AssertionFailure() << fmt::format(
             "{}\n{}{} {}, {} ranks, root {}, count {}, slice {}, grain {}, in place {}", verdict.reason,
             name(shape.algorithm), shape.hierarchy != nullptr ? name(shape.across) : "",
             name(shape.collective), shape.ranks, shape.root, shape.count, shape.slice, shape.grain,
             in_place);
}

}  // namespace weft::schedule::proof
