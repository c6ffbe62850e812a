// Makes a profiler of a class that only deals in whole calls:
//
//   struct Listener {
//     explicit Listener(const Communicator&);
//     uint64_t issue(const Call&);  // Optional. Gives a note for the end.
//     void end(const Call&, uint64_t note);
//   };
//   WEFT_EXPORT_PROFILER(weft::profilers::CallProfiler<Listener>, "mine");
//
// Each communicator gets a listener at its first call, which is an Init. So a host that only tries the plugin
// leaves no file behind. Several threads call one listener at once.
#pragma once

#include <optional>

#include "common/calls_from_events.h"

namespace weft::profilers {

template <typename Listener>
class CallProfiler {
 public:
  explicit CallProfiler(Communicator communicator) : communicator_(std::move(communicator)) {}
  CallProfiler(const CallProfiler&) = delete;
  ~CallProfiler() {
    sdk::guard([&] { from_events_.finish(); });
  }

  uint64_t issue(const Call& call) {
    if (call.func == weftFuncInit) listener_.emplace(communicator_);
    if constexpr (requires { &Listener::issue; }) {
      if (listener_) return listener_->issue(call);
    }
    return 0;
  }

  void end(const Call& call, uint64_t note) {
    if (listener_) listener_->end(call, note);
  }

  int events() const { return communicator_.reports_calls ? 0 : CallsFromEvents::kEvents; }

  sdk::EventId start(const sdk::Event& event, sdk::EventId parent) {
    return communicator_.reports_calls ? 0 : from_events_.start(event, parent);
  }
  void record(sdk::EventId id, sdk::EventState state, const sdk::EventArguments& arguments) {
    from_events_.record(id, state, arguments);
  }
  void stop(sdk::EventId id) { from_events_.stop(id); }

 private:
  Communicator communicator_;
  std::optional<Listener> listener_;
  CallsFromEvents from_events_{[this](const Call& call) { return issue(call); },
                               [this](const Call& call, uint64_t note) { end(call, note); }};
};

}  // namespace weft::profilers
