#include "base/waiter.h"

#include <sched.h>

#include <algorithm>

namespace weft {
namespace {

using namespace std::chrono_literals;

// Counted and not timed: on a crowded core a yield lasts as long as the other ranks have work.
constexpr unsigned kYields = 256;

// Senders look for sleepers without a fence, so a ring can be missed in the moment of falling asleep.
// A short first nap bounds the cost of that.
constexpr std::chrono::microseconds kFirstNap = 50us;
constexpr std::chrono::microseconds kLongestPolledNap = 1ms;
constexpr std::chrono::microseconds kLongestRungNap = 50ms;

}  // namespace

void Waiter::pause_longer(Wake wake) {
  switch (stage_) {
    case Stage::spinning: {
      const Clock::time_point now = Clock::now();
      if (began_ == Clock::time_point()) began_ = now;
      if (now - began_ < spin_) return;
      stage_ = Stage::yielding;
      pauses_ = 0;
      return;
    }
    case Stage::yielding:
      sched_yield();
      if (++pauses_ < kYields) return;
      stage_ = Stage::sleeping;
      nap_ = kFirstNap;
      began_ = Clock::now();
      break;
    case Stage::sleeping:
      if (wake == Wake::just_asked) {
        nap_ = kFirstNap;
        break;
      }
      Doorbell::of_this_process().sleep(rings_seen_, nap_);
      nap_ = std::min(nap_ * 2, wake == Wake::rung ? kLongestRungNap : kLongestPolledNap);
      break;
  }
  rings_seen_ = Doorbell::of_this_process().rings();
}

}  // namespace weft
