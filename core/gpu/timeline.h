#pragma once

#include <list>

#include "gpu/device_clock.h"
#include "gpu/owners.h"
#include "host/trace.h"

namespace weft::gpu {

// Tells profilers when each channel of a call began and ended, by the device's clock.
class Timeline {
 public:
  explicit Timeline(uint64_t ticks_per_second) : ticks_per_second_(ticks_per_second) {}
  Timeline(const Timeline&) = delete;
  ~Timeline() { report(); }  // What has not ended is stopped without a time.

  void add(std::unique_ptr<host::CallTrace> trace, Pinned stamps, int channels);

  // Returns whether there was anything new.
  bool report();

 private:
  struct Channel {
    enum class State { queued, running, ended } state = State::queued;
    plugin::Event event;
  };
  struct Call {
    std::unique_ptr<host::CallTrace> trace;
    Pinned stamps;
    std::vector<Channel> channels;
    size_t ended = 0;
    uint64_t first_stamp = UINT64_MAX;  // In nanoseconds.
    uint64_t last_stamp = 0;
  };

  bool report(Call& call, int number);
  uint64_t in_nanoseconds(uint64_t ticks) const;

  uint64_t ticks_per_second_;
  std::mutex mutex_;
  std::list<Call> added_;
  std::list<Call> watched_;  // These two only by the thread that reports.
  DeviceClock clock_;
};

}  // namespace weft::gpu
