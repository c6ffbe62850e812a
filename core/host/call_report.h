// Tells whole calls to the profilers that export Weft's extension.
#pragma once

#include <weft/sdk/operation_id.hpp>

#include "base/failure.h"
#include "base/waiter.h"
#include "host/plan.h"
#include "plugin/event.h"

namespace weft::host {

// A communicator's profilers.
struct Profiling {
  void start(std::vector<plugin::Finding> found, const plugin::ProfilerJob& job, const Failure& its_failure);

  plugin::Profilers profilers;
  std::vector<plugin::Profiler*> listeners;  // Those of them that hear of whole calls.
  const Failure* failure = nullptr;
  int rank = 0;
  bool networked = false;
  uint8_t warps = 1;  // Of a channel.
  std::array<uint64_t, schedule::kCollectiveNames.size()> calls_made{};

  // The next sequence numbers. They are the host engine's too, but a GPU keeps its own on the device.
  uint64_t collectives = 0;
  std::vector<uint64_t> sends, receives;
  std::optional<sdk::OperationIds> ids;
};

// One call. Each issue gets one end, at the latest on destruction.
class CallReport {
 public:
  // Without listeners it does nothing. `profiling` may be null.
  CallReport(Profiling* profiling, weftFunc_t func);
  CallReport(Profiling& profiling, const Call& call, bool async, uint64_t group);
  CallReport(const CallReport&) = delete;
  ~CallReport() { end(); }

  // To be filled in before the issue.
  weftProfilerCall_t& call() { return call_; }
  void leave_untimed() { is_timed_ = false; }  // It is only handed to a GPU, which does not tell of its end.

  void issue(Clock::time_point when = Clock::now()) noexcept;
  void issue(const Plan& plan) noexcept;  // Of a data call, which takes its sequence number.
  void turn_away() noexcept;  // The same without a plan, and its end: the communicator has failed.
  bool is_open() const { return told_ != 0; }

  // The thread that runs a data call says when it finds it behind others, and brackets each try at it.
  void stays_queued() { starts_at_once_ = false; }
  void resume(bool is_spinning);
  void pause(bool progressed);

  void end(ncclResult_t result) noexcept;
  void end() noexcept;  // With the communicator's failure, if any.
  void end_on_device(uint64_t started, uint64_t ended) noexcept;

 private:
  void take_sequence() noexcept;
  void announce() noexcept;
  void conclude(ncclResult_t result) noexcept;

  Profiling* profiling_;
  weftProfilerCall_t call_;
  std::array<uint64_t, plugin::kMostProfilers> notes_;
  unsigned told_ = 0;  // A bit for each listener that is owed the end.
  std::vector<uint64_t> counts_;
  uint64_t resumed_ = 0;  // Or 0, if this try is not timed.
  uint64_t paused_ = 0;
  unsigned tries_ = 0;  // Since the last progress.
  bool starts_at_once_ = false;
  bool is_timed_ = true;
};

// For a life-cycle call that is over when `body` returns.
template <typename Body>
void report_during(Profiling* profiling, weftFunc_t func, Body body) {
  CallReport report(profiling, func);
  report.issue();
  try {
    body();
  } catch (const std::exception&) {
    report.end(current_error().code());
    throw;
  }
  report.end(ncclSuccess);
}

}  // namespace weft::host
