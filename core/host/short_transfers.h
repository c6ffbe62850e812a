#pragma once

#include "host/engine.h"

namespace weft::host {

// Carries out small sends and receives that need not wait. Planning and queueing them would take longer than
// their trip between two cores. A call that it declines is untouched, and must become an Operation before any
// later one with the same peer and direction.
class ShortTransfers {
 public:
  static bool suits(const Call& call) {
    return schedule::is_point_to_point(call.collective) && call.bytes() <= link::ShmLink::kCellPayloadBytes;
  }

  explicit ShortTransfers(Engine& engine) : engine_(engine), has_lock_(engine.try_lock_pairs()) {}
  ShortTransfers(const ShortTransfers&) = delete;
  ~ShortTransfers() {
    if (has_lock_) engine_.unlock_pairs();
  }

  bool send(const Call& call);
  bool receive(const Call& call);

 private:
  link::Link* idle_link(int peer, const Queue& queue) const;

  Engine& engine_;
  bool has_lock_;
};

}  // namespace weft::host
