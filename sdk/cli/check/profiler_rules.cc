#include <unistd.h>

#include "check/common_rules.h"
#include "plugin/event.h"

namespace weft::cli::conformance {
namespace {

using plugin::blank_event;
using plugin::Event;

constexpr int kChannels = 2;
constexpr size_t kElements = 1 << 16;
constexpr int kCalls = 40;  // More than the pools of NCCL's example hold.

// One communicator, whose calls are made up and whose events come in NCCL's order.
class Rehearsal {
 public:
  enum Ending { completes, aborts };

  explicit Rehearsal(Trial& trial, const plugin::ProfilerJob& job = {kCommunicatorId, "check", 2, 2, 0})
      : trial_(trial), rank_(job.rank) {
    const plugin::Table& table = trial.table();
    trial.doing("calling init");
    profilers_.push_back(plugin::open_profiler(table, job));
  }

  const plugin::Profiler& profiler() const { return *profilers_.front(); }

  void finalize() {
    require_no_failure();
    trial_.doing("calling finalize");
    profilers_.clear();
    require_clean_teardown();
  }

  // `type` is ncclProfileColl or ncclProfileP2p.
  void call(int type, Ending ending = completes) {
    const plugin::Audience audience(profilers_, rank_);
    Event queued;
    queue(audience, type, queued);
    for (int channel = 0; channel < kChannels; ++channel) work(audience, queued, channel, ending);
    require_no_failure();
  }

  // One thread goes on queueing while others do the work of earlier calls.
  void call_on_threads() {
    const plugin::Audience audience(profilers_, rank_);
    std::array<Event, kChannels> earlier;
    for (Event& queued : earlier) queue(audience, ncclProfileColl, queued);
    on_threads(trial_, [&](int thread) {
      if (thread == kChannels) call(ncclProfileColl);
      for (int channel = 0; channel < kChannels && thread < kChannels; ++channel) {
        work(audience, earlier[thread], channel, completes);
      }
    });
    require_no_failure();
  }

 private:
  void require_no_failure() const { require(profiler().failure().empty(), "{}", profiler().failure()); }

  void queue(const plugin::Audience& audience, int type, Event& queued) {
    trial_.doing("queueing a call");
    const bool is_collective = type == ncclProfileColl;
    auto descriptor = blank_event(ncclProfileGroupApi);
    descriptor.groupApi.groupDepth = 1;
    Event group_api;
    group_api.start(audience, descriptor, nullptr);
    group_api.record(ncclProfilerGroupStartApiStop);

    descriptor = blank_event(is_collective ? ncclProfileCollApi : ncclProfileP2pApi);
    if (is_collective) descriptor.collApi = {"AllReduce", kElements, "ncclFloat32"};
    if (!is_collective) descriptor.p2pApi = {"Send", kElements, "ncclFloat32"};
    Event api;
    api.start(audience, descriptor, &group_api);
    api.stop();
    group_api.record(ncclProfilerGroupEndApiStart);

    descriptor = blank_event(ncclProfileKernelLaunch);
    Event().start(audience, descriptor, &group_api);

    descriptor = blank_event(ncclProfileGroup);
    Event group;
    group.start(audience, descriptor, nullptr);
    descriptor = blank_event(type);
    if (is_collective) {
      descriptor.coll = {.seqNumber = collectives_++,
                         .func = "AllReduce",
                         .sendBuff = this,
                         .recvBuff = this,
                         .count = kElements,
                         .datatype = "ncclFloat32",
                         .nChannels = kChannels,
                         .nWarps = 1,
                         .algo = "RING",
                         .proto = "SIMPLE",
                         .kernelVariant = ""};
    } else {
      descriptor.p2p = {"Send", this, "ncclFloat32", kElements, 1 - rank_, kChannels};
    }
    queued.start(audience, descriptor, &api, &group);
    queued.stop();
  }

  static uint64_t nanoseconds() { return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(); }

  void work(const plugin::Audience& audience, const Event& queued, uint8_t channel, Ending ending) {
    trial_.doing("reporting a call's work");
    auto descriptor = blank_event(ncclProfileKernelCh);
    descriptor.kernelCh = {channel, nanoseconds()};
    Event kernel;
    kernel.start(audience, descriptor, &queued);
    for (const bool sends : {true, false}) transfer(audience, queued, channel, sends, ending);
    plugin::StateArguments end{{.kernelCh = {nanoseconds()}}};
    if (ending == completes) kernel.record(ncclProfilerKernelChStop, &end);
  }

  void transfer(const plugin::Audience& audience, const Event& queued, uint8_t channel, bool sends,
                Ending ending) const {
    constexpr int kSteps = 2;
    constexpr int kChunk = kElements * sizeof(float) / kChannels / kSteps;
    constexpr std::array kSendStates{ncclProfilerProxyStepSendGPUWait, ncclProfilerProxyStepSendPeerWait_v4,
                                     ncclProfilerProxyStepSendWait};
    constexpr std::array kReceiveStates{ncclProfilerProxyStepRecvWait, ncclProfilerProxyStepRecvFlushWait,
                                        ncclProfilerProxyStepRecvGPUWait};
    auto descriptor = blank_event(ncclProfileProxyOp);
    descriptor.proxyOp = {getpid(), channel, 1 - rank_, kSteps, kChunk, sends};
    Event operation;
    operation.start(audience, descriptor, &queued);
    plugin::StateArguments arguments;
    operation.record(ncclProfilerProxyOpInProgress_v4, &arguments);
    for (int number = 0; number < kSteps; ++number) {
      descriptor = blank_event(ncclProfileProxyStep);
      descriptor.proxyStep.step = number;
      Event step;
      step.start(audience, descriptor, &operation);
      arguments.nccl.proxyStep.transSize = kChunk;
      for (const plugin::EventState state : sends ? kSendStates : kReceiveStates) {
        step.record(state, &arguments);
        if (ending == aborts) return;
      }
    }
  }

  Trial& trial_;
  int rank_;
  plugin::Profilers profilers_;
  uint64_t collectives_ = 0;
};

void start_profiler(Trial& trial) {
  Rehearsal named(trial);
  trial.saw(
      fmt::format("It starts and finalizes, and gets the events {:#x}", named.profiler().wanted_events()));
  named.finalize();
  Rehearsal(trial, {kCommunicatorId}).finalize();
}

// Runs `body` between init and finalize.
template <void (*body)(Rehearsal&)>
void rehearse(Trial& trial) {
  Rehearsal rehearsal(trial);
  if (rehearsal.profiler().wanted_events() == 0) trial.cannot_try("it asks for no events");
  trial.attempt([&] { body(rehearsal); });
  rehearsal.finalize();
}

template <int kType, Rehearsal::Ending kEnding = Rehearsal::completes>
void make_calls(Rehearsal& rehearsal) {
  for (int i = 0; i < kCalls; ++i) rehearsal.call(kType, kEnding);
}

void make_calls_on_threads(Rehearsal& rehearsal) {
  for (int i = 0; i < kCalls; ++i) rehearsal.call_on_threads();
}

void outlive_another_communicator(Trial& trial) {
  Rehearsal first(trial);
  Rehearsal second(trial, {kCommunicatorId, "check", 2, 2, 1});
  trial.attempt([&] {
    on_threads(trial, [&](int thread) {
      if (thread < 2) make_calls<ncclProfileColl>(thread == 0 ? first : second);
    });
    first.finalize();
    make_calls<ncclProfileColl>(second);
  });
  second.finalize();
}

void repeat_rehearsal(Trial& trial) {
  require_no_leak(trial, [&] { rehearse<make_calls<ncclProfileColl>>(trial); });
  trial.saw("");  // Even with no events, init and finalize have been tried.
}

}  // namespace

Suite profiler_suite() {
  return {plugin::kProfilerKind,
          "NCCL_PROFILER_PLUGIN",
          {
              {"init", kWeft, "", kOneProcess, start_profiler,
               "It starts and finalizes, with or without a communicator's name"},
              {"collectives", kBoth, "init", kOneProcess, rehearse<make_calls<ncclProfileColl>>,
               "It takes the whole event tree of collectives, with children that start after their parent's "
               "stop"},
              {"sends", kBoth, "init", kOneProcess, rehearse<make_calls<ncclProfileP2p>>,
               "It takes that of sends too"},
              {"abort", kBoth, "collectives", kOneProcess,
               rehearse<make_calls<ncclProfileColl, Rehearsal::aborts>>,
               "Events may stop without their last states"},
              {"concurrency", kBoth, "collectives", kOneProcess, rehearse<make_calls_on_threads>,
               "A call's work is reported on other threads while the next is queued"},
              {"contexts", kBoth, "collectives", kOneProcess, outlive_another_communicator,
               "Two communicators run at once, and one outlives the other's finalize"},
              {"leaks", kContract, "init", kOneProcess, repeat_rehearsal,
               "From init to finalize, no descriptor, thread or memory is left behind"},
              job_rule("init"),
          }};
}

}  // namespace weft::cli::conformance
