#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <vector>

#include "base/failure.h"
#include "host/call_check.h"
#include "host/mover.h"
#include "host/plan.h"

namespace weft::host {

// The calls of one kind that must run in the order of their issue, whichever threads run them.
struct Queue {
  std::atomic<uint64_t> issued = 0;
  std::atomic<uint64_t> completed = 0;
};

// What the operations of one communicator share.
class Engine {
 public:
  struct Options : Mover::Options {
    schedule::Fabric fabric;
    std::chrono::microseconds spin{};
    std::chrono::seconds timeout{};  // Zero for none.
    size_t streaming_bytes = 0;      // An output this large would not stay in the cache anyway.
  };

  Engine(link::Links& links, Failure& failure, Options options)
      : options_(std::move(options)),
        links_(links),
        failure_(failure),
        movers_{Mover(links, link::Lane::collective, options_),
                Mover(links, link::Lane::point_to_point, options_)},
        pairs_(options_.ranks),
        planner_(options_.fabric, options_.rank, options_.streaming_bytes) {}

  const Options& options() const { return options_; }
  const Queue& collectives() const { return collectives_; }
  const Queue& sends_to(int peer) const { return pairs_[peer].sends; }
  const Queue& receives_from(int peer) const { return pairs_[peer].receives; }
  Planner& planner() { return planner_; }
  const CallHistory& history() const { return history_; }

  // For a collective that is given up for want of a schedule.
  void forgo(const Call& call, const Error& error);

  // Sends and receives share links but not queues, so threads take turns at them.
  bool try_lock_pairs() { return !pairs_locked_.exchange(true, std::memory_order_acquire); }
  void unlock_pairs() { pairs_locked_.store(false, std::memory_order_release); }

 private:
  friend class Operation;
  friend class ShortTransfers;

  struct Pair {
    Queue sends, receives;
  };

  Options options_;
  link::Links& links_;
  Failure& failure_;
  Queue collectives_;
  std::atomic<bool> pairs_locked_ = false;
  std::array<std::byte, 2> barrier_bytes_{};
  std::array<Mover, link::kLanes> movers_;
  std::vector<Pair> pairs_;
  Planner planner_;
  CallHistory history_;
  uint64_t forgone_from_ = 0;  // The latest run of forgone calls.
  uint64_t forgone_until_ = 0;
};

}  // namespace weft::host
