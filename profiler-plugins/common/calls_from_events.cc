#include "common/calls_from_events.h"

#include <strings.h>

#include <atomic>
#include <optional>

namespace weft::profilers {
namespace {

// A call's event has an even number, and those of its channels the next. 1 is a group.
constexpr sdk::EventId kChannelBit = 1;

// NVIDIA's timer gives nanoseconds since the epoch. AMD's counts ticks of a length that RCCL does not tell.
constexpr uint64_t kEarliestDate = 1'000'000'000'000'000'000;

// RCCL writes AllToAll.
std::optional<weftFunc_t> function_named(const char* given) {
  for (int func = 0; given != nullptr && func <= weftFuncWaitSignal; ++func) {
    const std::string_view known = name(static_cast<weftFunc_t>(func));
    if (strncasecmp(given, known.data(), known.size()) == 0 && given[known.size()] == 0)
      return static_cast<weftFunc_t>(func);
  }
  return std::nullopt;
}

int type_named(const char* given) {
  const auto& names = weft::detail::kProfiledTypes;
  for (size_t type = 0; given != nullptr && type < names.size(); ++type) {
    if (std::string_view(given) == names[type]) return static_cast<int>(type);
  }
  return -1;
}

std::optional<Call> call_of(const sdk::Event& event) {
  const bool is_collective = event.type == ncclProfileColl;
  const std::optional<weftFunc_t> func = function_named(is_collective ? event.coll.func : event.p2p.func);
  if (!func) return std::nullopt;
  Call call = blank_call(*func);
  const auto describe = [&](const auto& task) {
    call.datatype = type_named(task.datatype);
    call.count = task.count;
    call.channels = task.nChannels;
  };
  if (is_collective) {
    describe(event.coll);
    call.sequence = event.coll.seqNumber;
    call.algorithm = event.coll.algo;
    call.protocol = event.coll.proto;
    call.inPlace = event.coll.sendBuff == event.coll.recvBuff;
    for (const weftFunc_t rooted : {weftFuncBroadcast, weftFuncReduce, weftFuncGather, weftFuncScatter}) {
      if (call.func == rooted) call.peer = event.coll.root;
    }
  } else {
    describe(event.p2p);
    call.peer = event.p2p.peer;
  }
  call.async = true;
  return call;
}

}  // namespace

sdk::EventId CallsFromEvents::start(const sdk::Event& event, sdk::EventId parent) {
  static std::atomic<uint64_t> groups = 0;
  const std::lock_guard lock(mutex_);
  if (event.type == ncclProfileColl || event.type == ncclProfileP2p) return open(event);
  if (event.type == ncclProfileGroup) group_ = ++groups;
  // Some hosts drop an event whose parent was declined.
  if (event.type != ncclProfileKernelCh) return kChannelBit;
  const auto found = open_.find(parent);
  if (found == open_.end()) return 0;
  OpenCall& open = found->second;
  if (open.call.started == 0) open.call.started = now();
  open.first_tick = std::min(open.first_tick, event.kernelCh.pTimer);
  return parent | kChannelBit;
}

sdk::EventId CallsFromEvents::open(const sdk::Event& event) {
  std::optional<Call> call = call_of(event);
  if (!call) return 0;
  if (calls_ == 0) tell_at_once(weftFuncInit);
  if (open_.size() == kMostOpenCalls) close(open_.begin());
  if (event.type == ncclProfileP2p) call->sequence = transfers_[{call->func, call->peer}]++;
  call->group = group_;
  call->issued = now();
  const sdk::EventId id = 2 * ++calls_;
  open_.emplace_hint(open_.end(), id, OpenCall{*call, issue_(*call)});
  return id;
}

void CallsFromEvents::record(sdk::EventId id, sdk::EventState state, const sdk::EventArguments& arguments) {
  if (state != ncclProfilerKernelChStop) return;
  const std::lock_guard lock(mutex_);
  if (const auto found = open_.find(id & ~kChannelBit); found != open_.end())
    found->second.last_tick = std::max(found->second.last_tick, arguments.kernelCh.pTimer);
}

void CallsFromEvents::stop(sdk::EventId id) {
  if ((id & kChannelBit) == 0) return;
  const std::lock_guard lock(mutex_);
  const auto found = open_.find(id & ~kChannelBit);
  if (found == open_.end()) return;
  OpenCall& open = found->second;
  if (++open.stopped_channels < open.call.channels) return;
  // The host hears of a kernel late, so the device's own measure of its length is the better one.
  open.call.ended = now();
  if (open.first_tick > kEarliestDate && open.last_tick > open.first_tick)
    open.call.started =
        open.call.ended - std::min(open.last_tick - open.first_tick, open.call.ended - open.call.issued);
  close(found);
}

void CallsFromEvents::close(OpenCalls::iterator open) {
  OpenCall closed = open->second;
  open_.erase(open);
  if (!is_timed(closed.call)) closed.call.started = 0;
  end_(closed.call, closed.note);
}

void CallsFromEvents::tell_at_once(weftFunc_t func) {
  Call call = blank_call(func);
  call.issued = now();
  const uint64_t note = issue_(call);
  call.started = call.ended = call.issued;
  end_(call, note);
}

void CallsFromEvents::finish() {
  const std::lock_guard lock(mutex_);
  while (!open_.empty()) close(open_.begin());
  if (calls_ > 0) tell_at_once(weftFuncDestroy);
}

}  // namespace weft::profilers
