#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "common/call.h"

namespace weft::profilers {

// Pieces one communicator's calls together from NCCL's events, for a host that does not report them whole.
// They have no id and no operator, and a sequence number counts the calls of one function to one peer.
class CallsFromEvents {
 public:
  static constexpr int kEvents = ncclProfileColl | ncclProfileP2p | ncclProfileKernelCh;

  // Nothing says that a call will have no more events. So the oldest is ended, untimed, to keep to this many.
  static constexpr size_t kMostOpenCalls = 4096;

  using Issue = std::function<uint64_t(const Call&)>;
  using End = std::function<void(const Call&, uint64_t note)>;

  CallsFromEvents(Issue issue, End end) : issue_(std::move(issue)), end_(std::move(end)) {}

  sdk::EventId start(const sdk::Event& event, sdk::EventId parent);
  void record(sdk::EventId id, sdk::EventState state, const sdk::EventArguments& arguments);
  void stop(sdk::EventId id);

  // At the communicator's end.
  void finish();

 private:
  struct OpenCall {
    Call call;
    uint64_t note = 0;
    int stopped_channels = 0;
    uint64_t first_tick = UINT64_MAX;  // By the device's clock.
    uint64_t last_tick = 0;
  };
  using OpenCalls = std::map<sdk::EventId, OpenCall>;

  sdk::EventId open(const sdk::Event& event);
  void close(OpenCalls::iterator open);
  void tell_at_once(weftFunc_t func);

  Issue issue_;
  End end_;
  std::mutex mutex_;
  OpenCalls open_;
  std::map<std::pair<weftFunc_t, int>, uint64_t> transfers_;  // By function and peer.
  uint64_t calls_ = 0;
  uint64_t group_ = 0;  // The one whose calls are being queued.
};

}  // namespace weft::profilers
