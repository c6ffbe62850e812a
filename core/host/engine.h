#pragma once

#include <array>
#include <atomic>

#include "base/failure.h"
#include "host/ledger.h"

namespace weft::host {

// What the operations of one communicator share.
class Engine : public Ledger {
 public:
  Engine(link::Links& links, Failure& failure, Options options)
      : Ledger(std::move(options)),
        links_(links),
        failure_(failure),
        movers_{Mover(links, link::Lane::collective, options_, check_),
                Mover(links, link::Lane::point_to_point, options_, check_)} {}

  // For a collective that is given up for want of a schedule.
  void forgo(const Call& call, const Error& error);

  // While no call runs. What it gives back is taken again as calls need it.
  void suspend(link::Lane last) {
    links_.close_up_to(last);
    for (Mover& mover : movers_) mover.release_scratch();
  }
  link::MemoryUse memory_use() const {
    link::MemoryUse use = links_.memory_use();
    for (const Mover& mover : movers_) use.suspendable += mover.scratch_bytes();
    return use;
  }

  // Sends and receives share links but not queues, so threads take turns at them.
  bool try_lock_pairs() { return !pairs_locked_.exchange(true, std::memory_order_acquire); }
  void unlock_pairs() { pairs_locked_.store(false, std::memory_order_release); }

 private:
  friend class Operation;
  friend class ShortTransfers;

  link::Links& links_;
  Failure& failure_;
  std::atomic<bool> pairs_locked_ = false;
  std::array<std::byte, 2> barrier_bytes_{};
  std::array<Mover, link::kLanes> movers_;
  uint64_t forgone_from_ = 0;  // The latest run of forgone calls.
  uint64_t forgone_until_ = 0;
};

}  // namespace weft::host
