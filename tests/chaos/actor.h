// One process of a round: a program that works, and recovers from whatever befalls its peers.
#pragma once

#include <atomic>

#include "chaos/plan.h"

namespace weft::test::chaos {

// What the processes of a round share with their supervisor.
struct Stage {
  struct Place {
    std::atomic<const Fault*> armed = nullptr;  // The supervisor clears it once the fault has struck.
    std::atomic<bool> waits_for_it = false;
    std::atomic<int> steps_reached = 0;
    std::atomic<bool> ended = false;
  };
  struct Notice {
    enum State { pending, posted, withheld };
    std::atomic<State> state = pending;
    ncclUniqueId id{};
  };

  std::array<Place, kMostProcesses> places;
  std::array<Notice, kMostSteps + 1> notices;  // One for each step, and one for a second init.
};

// Reports what is wrong as failures of the running test, and says what it does on standard output.
void perform(const Plan& plan, Stage& stage, int process);

}  // namespace weft::test::chaos
