#include "host/batch.h"

#include <algorithm>

namespace weft::host {
namespace {

struct WaitCallback {
  int (*has_waited_enough)(void*) = nullptr;
  void* user_data = nullptr;

  bool operator()() const { return has_waited_enough != nullptr && has_waited_enough(user_data) != 0; }
};
constinit thread_local WaitCallback wait_callback;

// Holds one engine's point-to-point lock at a time. Taking it drains the processor's pending stores, so it is
// kept from one operation to the next.
class PairsLock {
 public:
  PairsLock() = default;
  PairsLock(const PairsLock&) = delete;
  ~PairsLock() { release(); }

  bool acquire(Engine& engine) {
    if (held_ == &engine) return true;
    release();
    if (engine.try_lock_pairs()) held_ = &engine;
    return held_ != nullptr;
  }

 private:
  void release() {
    if (held_ != nullptr) std::exchange(held_, nullptr)->unlock_pairs();
  }

  Engine* held_ = nullptr;
};

void find_partners(std::span<Operation> operations) {
  for (auto one = operations.begin(); one != operations.end(); ++one) {
    for (auto other = one + 1; other != operations.end() && one->wants_partner(); ++other)
      one->try_partner(*other);
  }
}

struct Pass {
  bool progressed = false;
  bool unfinished = false;
  Waiter::Wake wake = Waiter::Wake::rung;
};

Pass advance_all(std::span<Operation> operations, const Waiter& waiter) {
  Pass pass;
  const bool is_last_chance = waiter.stage() == Waiter::Stage::sleeping && wait_callback();
  PairsLock lock;
  for (Operation& operation : operations) {
    if (operation.has_ended()) continue;
    if (operation.is_point_to_point() && !lock.acquire(operation.engine())) {
      pass.wake = std::max(pass.wake, Waiter::Wake::polled);
    } else if (operation.advance(waiter.stage() == Waiter::Stage::spinning)) {
      pass.progressed = true;
    } else if (waiter.stage() == Waiter::Stage::sleeping) {
      pass.wake = std::max(pass.wake, operation.prepare_to_sleep(waiter.waited(), is_last_chance));
    }
    pass.unfinished |= !operation.has_ended();
  }
  return pass;
}

}  // namespace

void set_wait_callback(int (*has_waited_enough)(void*), void* user_data) {
  wait_callback = {has_waited_enough, user_data};
}

void run_to_end(std::span<Operation> operations) {
  if (operations.empty()) return;
  if (operations.size() > 1) find_partners(operations);
  Waiter waiter(operations.front().engine().options().spin);
  for (Pass pass; (pass = advance_all(operations, waiter)).unfinished;) {
    if (pass.progressed) {
      waiter.restart();
    } else {
      waiter.pause(pass.wake);
    }
  }
  for (const Operation& operation : operations) {
    if (operation.has_failed()) throw Error(operation.error());
  }
}

}  // namespace weft::host
