#include "host/trace.h"

#include <chrono>
#include <weft/detail/profiler_events.hpp>

#include "schedule/schedule.h"

namespace weft::host {
namespace {

using plugin::blank_event;
using plugin::EventDescriptor;

// Since the epoch, as a GPU's timer counts.
uint64_t nanoseconds_now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

GroupTrace::GroupTrace(Profiling& profiling, int depth, bool captured)
    : profiling_(profiling), audience_(profiling.profilers, profiling.rank), captured_(captured) {
  EventDescriptor event = blank_event(ncclProfileGroupApi);
  event.groupApi.graphCaptured = captured;
  event.groupApi.groupDepth = depth;
  api_.start(audience_, event, nullptr);
  api_.record(ncclProfilerGroupStartApiStop);
}

void GroupTrace::launch() {
  EventDescriptor event = blank_event(ncclProfileKernelLaunch);
  event.kernelLaunch.stream = stream_;
  plugin::Event().start(audience_, event, &api_);
  event.type = ncclProfileGroup;
  event.kernelLaunch.stream = nullptr;
  group_.start(audience_, event, nullptr);
}

CallTrace::CallTrace(Profiling& profiling, const Call& call, bool async, uint64_t group)
    : profiling_(profiling), count_(call.count), report_(profiling, call, async, group) {}

void CallTrace::join(GroupTrace& group, const Call& call, void* stream) {
  audience_ = group.audience_;
  group_ = &group.group_;
  group.stream_ = stream;
  const bool is_transfer = schedule::is_point_to_point(call.collective);
  EventDescriptor event = blank_event(is_transfer ? ncclProfileP2pApi : ncclProfileCollApi);
  const auto describe = [&](auto& api) {
    api.func = schedule::name(call.collective);
    api.count = count_;
    api.datatype = kElementTypes[call.type].name;
    api.stream = stream;
    api.graphCaptured = group.captured_;
  };
  if (is_transfer) {
    describe(event.p2pApi);
  } else {
    describe(event.collApi);
    event.collApi.root = call.root;
    if (call.extras != nullptr) event.collApi.userTag = call.extras->profiler_tag;
  }
  api_.start(audience_, event, &group.api_);
  api_.stop();
}

void CallTrace::queue(const Call& call, const Plan& plan) {
  report_.issue(plan);
  if (group_ == nullptr) return;
  const bool is_transfer = schedule::is_point_to_point(call.collective);
  EventDescriptor event = blank_event(is_transfer ? ncclProfileP2p : ncclProfileColl);
  const auto describe = [&](auto& task) {
    task.func = schedule::name(call.collective);
    task.count = count_;
    task.datatype = kElementTypes[call.type].name;
    task.nChannels = plan.shape.channels;
  };
  if (is_transfer) {
    describe(event.p2p);
    event.p2p.buff = call.input != nullptr ? const_cast<std::byte*>(call.input) : call.output;
    event.p2p.peer = call.root;
  } else {
    describe(event.coll);
    event.coll.seqNumber = profiling_.calls_made[static_cast<size_t>(call.collective)]++;
    event.coll.sendBuff = call.input;
    event.coll.recvBuff = call.output;
    event.coll.root = call.root;
    if (call.extras != nullptr) event.coll.userTag = call.extras->profiler_tag;
    event.coll.nWarps = profiling_.warps;
    event.coll.algo = detail::kProfiledAlgorithms[schedule::nccl_row(plan.shape.algorithm)];
    event.coll.proto = detail::kProfiledProtocols[static_cast<size_t>(plan.shape.protocol)];
    event.coll.kernelVariant = schedule::name(plan.shape.algorithm);
  }
  task_.start(audience_, event, &api_, std::exchange(group_, nullptr));
  task_.stop();
}

// One thread does the work of all channels, so their events have the same times.
void CallTrace::begin(const Plan& plan) {
  if (wants_channels()) {
    if (plan.shape.channels > 1) further_kernels_ = std::make_unique_for_overwrite<FurtherKernels>();
    const uint64_t now = nanoseconds_now();
    for (; channels_ < plan.shape.channels; ++channels_) begin_channel(kernel(channels_), channels_, now);
  }
  if (profiling_.networked && audience_.wants(ncclProfileProxyOp)) expect_transfers(plan);
}

void CallTrace::expect_transfers(const Plan& plan) {
  transfers_ = std::make_unique<link::NetTrace>(audience_, task_, plan.shape.slice * plan.task.element_bytes);
  for (schedule::Index at; at.round < plan.extent.rounds; at = schedule::after(at, plan.extent)) {
    const schedule::Step step = schedule::step(plan.shape, profiling_.rank, at);
    for (const bool is_send : {false, true}) {
      const schedule::Peers peers = is_send ? step.to : step.from;
      for (int i = 0; i < peers.count; ++i)
        transfers_->expect(schedule::wrap(peers.first + i, plan.shape.ranks), is_send);
    }
  }
}

void CallTrace::end(bool completed) noexcept {
  transfers_.reset();
  completed ? report_.end(ncclSuccess) : report_.end();
  if (channels_ == 0) return;
  const uint64_t now = nanoseconds_now();
  for (int channel = 0; channel < channels_; ++channel) {
    if (completed) end_channel(kernel(channel), now);
    kernel(channel).stop();
  }
}

void CallTrace::begin_channel(plugin::Event& channel, int number, uint64_t nanoseconds) const {
  if (!wants_channels()) return;
  EventDescriptor event = blank_event(ncclProfileKernelCh);
  event.kernelCh.channelId = number;
  event.kernelCh.pTimer = nanoseconds;
  channel.start(audience_, event, &task_);
}

void CallTrace::end_channel(plugin::Event& channel, uint64_t nanoseconds) {
  plugin::StateArguments arguments;
  arguments.nccl.kernelCh.pTimer = nanoseconds;
  channel.record(ncclProfilerKernelChStop, &arguments);
  channel.stop();
}

}  // namespace weft::host
