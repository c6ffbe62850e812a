#pragma once

#include <chrono>
#include <cstdint>

#include "base/doorbell.h"
#include "base/processor.h"

namespace weft {

using Clock = std::chrono::steady_clock;

// Paces a polling loop that finds nothing to do: it spins, then yields, then sleeps on the doorbell.
class Waiter {
 public:
  enum class Stage { spinning, yielding, sleeping };
  // How a sleep can end, from the most restful to the least.
  enum class Wake {
    rung,        // Whoever makes progress possible will ring the doorbell.
    polled,      // Nobody will, so naps stay short.
    just_asked,  // Somebody has only now been asked to ring: look once more before sleeping.
  };

  explicit Waiter(std::chrono::microseconds spin) : spin_(spin) { restart(); }

  // Call after progress.
  void restart() {
    stage_ = spin_.count() > 0 ? Stage::spinning : Stage::yielding;
    pauses_ = 0;
    began_ = {};
  }

  Stage stage() const { return stage_; }

  // Time since the last progress, once sleeping.
  Clock::duration waited() const { return Clock::now() - began_; }

  void pause(Wake wake) {
    if (stage_ == Stage::spinning && ++pauses_ % kSpinsPerClockRead != 0) return relax();
    pause_longer(wake);
  }

 private:
  static constexpr unsigned kSpinsPerClockRead = 64;

  void pause_longer(Wake wake);

  std::chrono::microseconds spin_;
  std::chrono::microseconds nap_{};
  Clock::time_point began_;
  Stage stage_ = Stage::spinning;
  unsigned pauses_ = 0;
  uint32_t rings_seen_ = 0;
};

// Sleeps until `ready` holds. Whoever makes it true must ring the process's doorbell.
template <typename Condition>
void sleep_until(Condition ready) {
  const Doorbell& doorbell = Doorbell::of_this_process();
  for (uint32_t rings = doorbell.rings(); !ready(); rings = doorbell.rings()) {
    doorbell.sleep(rings, std::chrono::seconds(1));
  }
}

}  // namespace weft
