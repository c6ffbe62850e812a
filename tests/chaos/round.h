#pragma once

#include <atomic>

#include "chaos/plan.h"

namespace weft::test::chaos {

// The faults that have struck, over all rounds.
struct Tally {
  using ByAct = std::array<std::atomic<int>, kActNames.size() + 1>;  // The last is recovery.
  std::array<ByAct, kHarmNames.size()> struck{};
  std::atomic<int> between_calls = 0;
};

// Starts the plan's processes on machines of their own, carries out its faults, and sees that all end well
// and leave nothing behind. It changes the calling process for good.
void supervise_round(const Plan& plan, Tally& tally);

}  // namespace weft::test::chaos
