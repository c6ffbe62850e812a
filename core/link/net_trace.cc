#include "link/net_trace.h"

#include <unistd.h>

namespace weft::link {

NetTrace::~NetTrace() {
  while (!open_.empty()) open_.back()->end();
}

void MessageTrace::begin_in(NetTrace& call, int peer, bool is_send, size_t bytes) {
  NetTrace::Flow& flow = call.flows_[{peer, is_send}];
  call.open_.push_back(this);
  if (flow.begun == 0) {
    plugin::EventDescriptor op = plugin::blank_event(ncclProfileProxyOp);
    op.proxyOp = {getpid(), 0, peer, flow.expected, static_cast<int>(call.chunk_bytes_), is_send ? 1 : 0};
    flow.event.start(call.audience_, op, &call.call_);
    plugin::StateArguments none;
    flow.event.record(ncclProfilerProxyOpInProgress_v4, &none);
  }
  const std::lock_guard lock(mutex_);
  call_ = &call;
  flow_ = &flow;
  bytes_ = bytes;
  plugin::EventDescriptor step = plugin::blank_event(ncclProfileProxyStep);
  step.proxyStep.step = flow.begun++;
  step_.start(call.audience_, step, &flow.event);
  record(is_send ? ncclProfilerProxyStepSendGPUWait : ncclProfilerProxyStepRecvWait);
  if (is_send) record(ncclProfilerProxyStepSendPeerWait_v4);
}

void MessageTrace::record(plugin::EventState state) const {
  plugin::StateArguments arguments;
  arguments.nccl.proxyStep.transSize = bytes_;
  step_.record(state, &arguments);
}

void MessageTrace::end_in_call() {
  const std::lock_guard lock(mutex_);
  for (PluginEvent& unfinished : plugin_events_) unfinished.event.stop();
  step_.stop();
  if (++flow_->ended == flow_->expected) flow_->event.stop();
  std::erase(std::exchange(call_, nullptr)->open_, this);
}

MessageTrace::PluginEvent* MessageTrace::start_plugin_event(int64_t plugin_id, void* data) {
  const std::lock_guard lock(mutex_);
  if (call_ == nullptr) return nullptr;
  PluginEvent& started = plugin_events_.emplace_back();
  started.owner = this;
  plugin::EventDescriptor descriptor = plugin::blank_event(ncclProfileNetPlugin);
  descriptor.netPlugin = {plugin_id, data};
  started.event.start(call_->audience_, descriptor, &step_);
  return &started;
}

ncclResult_t MessageTrace::from_plugin(void** event, int action, void* parent, int64_t plugin_id,
                                       void* data) noexcept {
  if (event == nullptr) return ncclSuccess;
  try {
    if (action == ncclProfilerNetEventStart) {
      *event = nullptr;
      if (parent != nullptr) *event = static_cast<MessageTrace*>(parent)->start_plugin_event(plugin_id, data);
    } else if (auto* known = static_cast<PluginEvent*>(*event)) {
      MessageTrace& owner = *known->owner;
      const std::lock_guard lock(owner.mutex_);
      plugin::StateArguments arguments;
      arguments.nccl.netPlugin.data = data;
      if (action != ncclProfilerNetEventStop) known->event.record(ncclProfilerNetPluginUpdate, &arguments);
      if (action == ncclProfilerNetEventUpdate) return ncclSuccess;
      owner.plugin_events_.remove_if([&](const PluginEvent& one) { return &one == known; });
      *event = nullptr;
    }
  } catch (const std::bad_alloc&) {  // Only the event is lost.
  }
  return ncclSuccess;
}

}  // namespace weft::link
