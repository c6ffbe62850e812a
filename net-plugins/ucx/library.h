// UCX's functions. Loading UCX installs signal handlers, so the plugin does not link it: it loads UCX when it
// is first started, and gives the signals back.
#pragma once

#include <ucp/api/ucp.h>
#include <ucs/async/async_fwd.h>
#include <ucs/debug/debug.h>
#include <ucs/debug/log_def.h>

#include <future>
#include <string>
#include <weft/detail/signals_blocked.hpp>
#include <weft/sdk/common.hpp>

namespace weft::ucx {

using sdk::Error;

class Library {
 public:
  // Before any use of UCX. Throws if it is missing or too old.
  static void load();
  static const Library& loaded() noexcept { return *instance_; }

 private:
  Library() = default;
  static void* open();
  void* find(const char* name) const;

  static inline std::atomic<const Library*> instance_;
  void* handle_ = open();

 public:
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name.
#define WEFT_UCX_SYMBOL(name, of) decltype(&::of) name = reinterpret_cast<decltype(&::of)>(find(#of))
#define WEFT_UCX_FUNCTION(name) WEFT_UCX_SYMBOL(name, ucp_##name)
  WEFT_UCX_FUNCTION(cleanup);
  WEFT_UCX_FUNCTION(config_modify);
  WEFT_UCX_FUNCTION(config_read);
  WEFT_UCX_FUNCTION(config_release);
  WEFT_UCX_FUNCTION(ep_close_nbx);
  WEFT_UCX_FUNCTION(ep_create);
  WEFT_UCX_FUNCTION(ep_flush_nbx);
  WEFT_UCX_FUNCTION(conn_request_query);
  WEFT_UCX_FUNCTION(get_version);
  WEFT_UCX_FUNCTION(init_version);
  WEFT_UCX_FUNCTION(listener_create);
  WEFT_UCX_FUNCTION(listener_destroy);
  WEFT_UCX_FUNCTION(listener_query);
  WEFT_UCX_FUNCTION(listener_reject);
  WEFT_UCX_FUNCTION(mem_map);
  WEFT_UCX_FUNCTION(mem_unmap);
  WEFT_UCX_FUNCTION(request_cancel);
  WEFT_UCX_FUNCTION(request_check_status);
  WEFT_UCX_FUNCTION(request_free);
  WEFT_UCX_FUNCTION(stream_recv_nbx);
  WEFT_UCX_FUNCTION(stream_send_nbx);
  WEFT_UCX_FUNCTION(tag_msg_recv_nbx);
  WEFT_UCX_FUNCTION(tag_probe_nb);
  WEFT_UCX_FUNCTION(tag_recv_nbx);
  WEFT_UCX_FUNCTION(tag_recv_request_test);
  WEFT_UCX_FUNCTION(tag_send_nbx);
  WEFT_UCX_FUNCTION(worker_create);
  WEFT_UCX_FUNCTION(worker_destroy);
  WEFT_UCX_FUNCTION(worker_progress);
  WEFT_UCX_SYMBOL(status_text, ucs_status_string);
  WEFT_UCX_SYMBOL(add_event_handler, ucs_async_set_event_handler);
  WEFT_UCX_SYMBOL(remove_event_handler, ucs_async_remove_handler);
#undef WEFT_UCX_FUNCTION
#undef WEFT_UCX_SYMBOL
};

inline const Library& ucp() noexcept { return Library::loaded(); }

// UCX explains a failure only in its log, which is standard output. While one of these exists, the thread's
// errors and warnings go to the host's log instead, and are kept for `explain`.
class LogCapture {
 public:
  LogCapture();
  LogCapture(const LogCapture&) = delete;
  ~LogCapture();
};

// The status in words, with what has been captured.
std::string explain(ucs_status_t status);

// While this exists, the thread on which UCX handles sockets' events waits in a handler of ours.
class EventsPaused {
 public:
  EventsPaused();
  EventsPaused(const EventsPaused&) = delete;
  ~EventsPaused();

 private:
  static inline thread_local int depth = 0;

  int event_;
  std::promise<void> has_paused_;
  std::mutex gate_;
  std::unique_lock<std::mutex> closed_{gate_};
};

// Threads that start meanwhile inherit the mask, and so never take a signal that is meant for the program.
using detail::SignalsBlocked;

}  // namespace weft::ucx
