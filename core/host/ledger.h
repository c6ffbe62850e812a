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

  // These are only for telling what a rank waits in. A call that cannot wait may skip them.
  std::atomic<uint64_t> begun = 0;
  std::atomic<uint64_t> sequence_and_arguments = 0;
  std::atomic<uint64_t> bytes = 0;

  void show(const link::CallId& call) {
    bytes.store(call.bytes, std::memory_order_relaxed);
    sequence_and_arguments.store(uint64_t{call.sequence} << 32 | call.arguments, std::memory_order_release);
  }
  link::CallId shown() const {
    const uint64_t both = sequence_and_arguments;
    return {static_cast<uint32_t>(both >> 32), static_cast<uint32_t>(both), bytes};
  }
};

// How a rank plans its calls and how far they have got, whether the host runs them or a GPU.
class Ledger {
 public:
  struct Options : Mover::Options {
    schedule::Fabric fabric;
    std::chrono::microseconds spin{};
    std::chrono::seconds timeout{};     // Zero for none.
    std::chrono::seconds warn_after{};  // Likewise.
    params::Checking checking = params::Checking::always;
    size_t streaming_bytes = 0;  // An output this large would not stay in the cache anyway.
  };

  const Options& options() const { return options_; }
  const Queue& collectives() const { return collectives_; }
  const Queue& sends_to(int peer) const { return pairs_[peer].sends; }
  const Queue& receives_from(int peer) const { return pairs_[peer].receives; }
  Planner& planner() { return planner_; }
  const CallHistory& history() const { return history_; }
  const CallCheck& check() const { return check_; }

  // Where a call has made no progress for the timeout, and waits to hear who is to blame.
  std::optional<link::Lane> overdue() const {
    const int lane = overdue_;
    return lane < 0 ? std::nullopt : std::optional(static_cast<link::Lane>(lane));
  }

  // How long that was, and the same in words that say whose limit it is.
  std::chrono::milliseconds timeout() const {
    return programs_limit_ms_ < 0 ? options_.timeout : std::chrono::milliseconds(programs_limit_ms_);
  }
  std::string describe_timeout() const {
    return programs_limit_ms_ < 0 ? fmt::format("{} s (WEFT_TIMEOUT)", options_.timeout.count())
                                  : fmt::format("{:.1f} s (the program's limit)", programs_limit_ms_ / 1e3);
  }

 protected:
  // In a row. More would reach further back than the history.
  static constexpr uint64_t kMostForgone = CallHistory::kLength / 2;

  struct Pair {
    Queue sends, receives;
  };

  explicit Ledger(Options options)
      : options_(std::move(options)),
        pairs_(options_.ranks),
        planner_(options_.fabric, options_.rank, options_.streaming_bytes),
        check_(options_.checking, options_.communicator, options_.rank) {}

  void take_programs_limit(std::chrono::nanoseconds waited) {
    programs_limit_ms_ = std::chrono::duration_cast<std::chrono::milliseconds>(waited).count();
  }

  [[noreturn]] void fail_for_timeout(link::Lane lane, std::string_view peer, const link::CallId& call) const {
    overdue_ = static_cast<int>(lane);
    throw link::Symptom(ncclTimeout, fmt::format("rank {} of communicator {} waited {} for {} in call {}, {}",
                                                 options_.rank, options_.communicator, describe_timeout(),
                                                 peer, call.sequence, describe(call)));
  }

  Options options_;
  Queue collectives_;
  std::vector<Pair> pairs_;
  Planner planner_;
  CallHistory history_;
  CallCheck check_;
  mutable std::atomic<int> overdue_ = -1;
  std::atomic<int64_t> programs_limit_ms_ = -1;
};

}  // namespace weft::host
