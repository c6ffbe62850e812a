#pragma once

#include <atomic>

#include "base/thread.h"
#include "base/waiter.h"

namespace weft::host {

// Polls for what kernels and net plugins have done. They cannot wake it, so its naps stay short.
class ProgressThread {
 public:
  // `poll` returns whether it got anywhere.
  ProgressThread(std::chrono::microseconds spin, std::function<bool()> poll)
      : thread_(start_thread("weft-progress", [this, spin, poll = std::move(poll)] {
          for (Waiter waiter(spin); !stopping_;) {
            if (poll() || roused_.exchange(false)) {
              waiter.restart();
            } else {
              waiter.pause(Waiter::Wake::polled);
            }
          }
        })) {}
  ProgressThread(const ProgressThread&) = delete;

  ~ProgressThread() {
    stopping_ = true;
    rouse();
    thread_.join();
  }

  // Says that it is about to be needed.
  void rouse() {
    if (!roused_.exchange(true)) Doorbell::of_this_process().ring();
  }

 private:
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> roused_ = false;
  std::thread thread_;
};

}  // namespace weft::host
