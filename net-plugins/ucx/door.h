// Where a worker's peers call. All listeners of the plugin share it, and tokens tell their callers apart: UCX
// cannot end a listener of its own safely while the worker lives, as a caller that is half-way in still
// refers to it. Each use needs the worker's turn.
#pragma once

#include <list>
#include <map>

#include "endpoint.h"

namespace weft::ucx {

// A worker answers without its host's help, so silence is not the host being busy.
inline constexpr std::chrono::seconds kTimeToAnswer{30};

class Door {
 public:
  Door(Worker& worker, const SocketAddress& local);
  Door(const Door&) = delete;
  ~Door() { ucp().listener_destroy(listener_); }

  const SocketAddress& address() const { return address_; }

  void expect(const Token& token) { expected_[token]; }
  void forget(const Token& token);

  // The caller that has presented an expected token, or null.
  std::unique_ptr<Endpoint> admit(const Token& token);

  // Hears the callers' tokens, and turns away those that have none to show.
  void sort_callers();

  // Afterwards no endpoint is left.
  void turn_all_away();

 private:
  struct Caller {
    std::unique_ptr<Endpoint> endpoint;
    Clock::time_point deadline = Clock::now() + kTimeToAnswer;
  };

  void answer(ucp_conn_request_h request) noexcept;

  Worker& worker_;
  SocketAddress address_;
  ucp_listener_h listener_ = nullptr;
  bool is_open_ = true;
  std::list<Caller> callers_;
  std::map<Token, std::unique_ptr<Endpoint>> expected_;
};

}  // namespace weft::ucx
