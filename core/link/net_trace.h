// Tells profilers about network transfers: a ProxyOp for each peer and direction of a call, a ProxyStep for
// each message, and under that whatever the net plugin reports.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "plugin/event.h"

namespace weft::link {

class MessageTrace;

// The transfers of one call. Whatever is unfinished is stopped on destruction.
class NetTrace {
 public:
  // While it lives, the messages that this thread begins belong to the trace, which may be null.
  class Scope {
   public:
    explicit Scope(NetTrace* trace) { current = trace; }
    Scope(const Scope&) = delete;
    ~Scope() { current = nullptr; }
  };

  NetTrace(const plugin::Audience& audience, const plugin::Event& call, size_t chunk_bytes)
      : audience_(audience), call_(call), chunk_bytes_(chunk_bytes) {}
  NetTrace(const NetTrace&) = delete;
  ~NetTrace();

  // For each message of the schedule. Those that turn out to go through shared memory get no events.
  void expect(int peer, bool is_send) { ++flows_[{peer, is_send}].expected; }

 private:
  friend class MessageTrace;

  struct Flow {
    int expected = 0;
    int begun = 0;
    int ended = 0;
    plugin::Event event;
  };

  static inline constinit thread_local NetTrace* current = nullptr;

  const plugin::Audience& audience_;
  const plugin::Event& call_;
  size_t chunk_bytes_;
  std::map<std::pair<int, bool>, Flow> flows_;
  std::vector<MessageTrace*> open_;
};

// One message at a time. It belongs to a link, since the net plugin keeps its address until it is closed.
class MessageTrace {
 public:
  // Outside a NetTrace::Scope these all do nothing.
  void begin(int peer, bool is_send, size_t bytes) {
    if (NetTrace::current != nullptr && call_ == nullptr) [[unlikely]] {
      begin_in(*NetTrace::current, peer, is_send, bytes);
    }
  }
  void record(plugin::EventState state) const;
  void end() {
    if (call_ != nullptr) [[unlikely]] {
      end_in_call();
    }
  }

  // For the plugin's isend or irecv.
  void* handle() { return call_ != nullptr && call_->audience_.wants(ncclProfileNetPlugin) ? this : nullptr; }

  // The ncclProfilerCallback_t. Any of the plugin's threads may call it.
  static ncclResult_t from_plugin(void** event, int action, void* parent, int64_t plugin_id,
                                  void* data) noexcept;

 private:
  struct PluginEvent {
    MessageTrace* owner = nullptr;
    plugin::Event event;
  };

  void begin_in(NetTrace& call, int peer, bool is_send, size_t bytes);
  void end_in_call();
  PluginEvent* start_plugin_event(int64_t plugin_id, void* data);

  std::mutex mutex_;  // Against the plugin's threads.
  NetTrace* call_ = nullptr;
  NetTrace::Flow* flow_ = nullptr;
  size_t bytes_ = 0;
  plugin::Event step_;
  std::list<PluginEvent> plugin_events_;  // Each stays, though stopped, until the plugin stops it.
};

}  // namespace weft::link
