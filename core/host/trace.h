// Tells profilers about calls, with the events and in the order of NCCL.
#pragma once

#include <memory>
#include <optional>

#include "host/call_report.h"
#include "link/net_trace.h"

namespace weft::host {

class CallTrace;

// One communicator's part in a group, from its first call until the group's work has been queued.
class GroupTrace {
 public:
  GroupTrace(Profiling& profiling, int depth, bool captured);

  bool is_of(const Profiling& profiling) const { return &profiling_ == &profiling; }

  // At the outermost end, and then if all its calls are possible.
  void close() const { api_.record(ncclProfilerGroupEndApiStart); }
  void launch();

 private:
  friend class CallTrace;

  Profiling& profiling_;
  plugin::Audience audience_;
  bool captured_;  // In a graph.
  void* stream_ = nullptr;
  plugin::Event api_;
  plugin::Event group_;
};

class CallTrace {
 public:
  // See CallReport. Until it joins a GroupTrace it has none of NCCL's events.
  CallTrace(Profiling& profiling, const Call& call, bool async, uint64_t group);
  void join(GroupTrace& group, const Call& call, void* stream);

  CallReport& report() { return report_; }

  // After the group's launch, and before its end.
  void queue(const Call& call, const Plan& plan);

  // On the thread that runs the call.
  void begin(const Plan& plan);
  link::NetTrace* transfers() { return transfers_.get(); }
  void end(bool completed) noexcept;

  // In place of those, where channels have times of their own.
  bool wants_channels() const { return audience_.wants(ncclProfileKernelCh); }
  void begin_channel(plugin::Event& channel, int number, uint64_t nanoseconds) const;
  static void end_channel(plugin::Event& channel, uint64_t nanoseconds);

 private:
  using FurtherKernels = std::array<plugin::Event, schedule::kMostChannels - 1>;

  plugin::Event& kernel(int channel) { return channel == 0 ? kernel_ : (*further_kernels_)[channel - 1]; }
  void expect_transfers(const Plan& plan);

  Profiling& profiling_;
  plugin::Audience audience_;
  const plugin::Event* group_ = nullptr;
  size_t count_;  // As the caller gave it.
  int channels_ = 0;
  CallReport report_;
  plugin::Event api_;
  plugin::Event task_;
  plugin::Event kernel_;
  std::unique_ptr<FurtherKernels> further_kernels_;
  std::unique_ptr<link::NetTrace> transfers_;
};
static_assert(sizeof(CallTrace) <= 1024, "malloc is several times slower for a larger block");

}  // namespace weft::host
