#pragma once

#include <atomic>
#include <chrono>
#include <vector>

#include "host/call_check.h"
#include "host/mover.h"
#include "host/plan.h"

namespace weft::host {

// The calls of one kind that must run in the order of their issue, whichever threads run them.
struct Queue {
  std::atomic<uint64_t> issued = 0;
  std::atomic<uint64_t> completed = 0;
};

// How a rank plans its calls and how far they have got, whether the host runs them or a GPU.
class Ledger {
 public:
  struct Options : Mover::Options {
    schedule::Fabric fabric;
    std::chrono::microseconds spin{};
    std::chrono::seconds timeout{};  // Zero for none.
    size_t streaming_bytes = 0;      // An output this large would not stay in the cache anyway.
  };

  const Options& options() const { return options_; }
  const Queue& collectives() const { return collectives_; }
  const Queue& sends_to(int peer) const { return pairs_[peer].sends; }
  const Queue& receives_from(int peer) const { return pairs_[peer].receives; }
  Planner& planner() { return planner_; }
  const CallHistory& history() const { return history_; }

 protected:
  // In a row. More would reach further back than the history.
  static constexpr uint64_t kMostForgone = CallHistory::kLength / 2;

  struct Pair {
    Queue sends, receives;
  };

  explicit Ledger(Options options)
      : options_(std::move(options)),
        pairs_(options_.ranks),
        planner_(options_.fabric, options_.rank, options_.streaming_bytes) {}

  [[noreturn]] void fail_for_timeout(std::string_view peer, uint64_t sequence, std::string_view call) const {
    fail(ncclTimeout, "rank {} of communicator {} waited {} s (WEFT_TIMEOUT) for {} in call {}, {}",
         options_.rank, options_.communicator, options_.timeout.count(), peer, sequence, call);
  }

  Options options_;
  Queue collectives_;
  std::vector<Pair> pairs_;
  Planner planner_;
  CallHistory history_;
};

}  // namespace weft::host
