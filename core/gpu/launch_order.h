#pragma once

#include <deque>
#include <vector>

#include "gpu/owners.h"

namespace weft::gpu {

// Where a launch goes.
struct Destination {
  Stream stream = nullptr;
  uint64_t capture = 0;  // That the stream is in.
};

// Keeps one rank's launches in order, whatever their streams, and keeps what they use until they have ended.
// A capture is an order of its own: when its graph runs is for the user to say.
class LaunchOrder {
 public:
  // `memory` is what every launch uses.
  LaunchOrder(const Device& device, Owned memory) : device_(device), memory_(std::move(memory)) {}
  LaunchOrder(const LaunchOrder&) = delete;
  ~LaunchOrder();

  // The three calls that follow are made around a launch, under this lock.
  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }
  Owned joint(Destination to);  // An event for tying other streams to this one.
  void precede(Destination to);
  void follow(Destination to, Owned held);

  // The event after the last launch that was not captured, or null. It stays that launch's while it is held.
  Owned latest();

  // Whether all that was not captured has ended. Throws if the device has failed.
  bool is_idle();

 private:
  struct Flight {
    Owned event;
    Owned held;

    bool is_watched() const { return event.use_count() > 1; }
  };

  void follow_in_graph(Destination to, Owned held);
  bool has_ended(const Flight& flight) const;

  Device device_;
  Owned memory_;
  std::mutex mutex_;
  std::deque<Flight> flights_;  // The last is the latest launch.
  std::vector<Owned> spare_events_;
  Owned joint_;
  Owned joint_in_graph_;                                       // Until the graph owns it.
  std::map<uint64_t, std::weak_ptr<void>> latest_in_capture_;  // An event, which the graph owns.
  std::vector<Owned> for_unwatched_graphs_;
};

}  // namespace weft::gpu
