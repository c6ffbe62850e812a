// Owners of UCP's requests and endpoints. Each use of them, destruction too, needs the worker's turn.
#pragma once

#include <array>
#include <optional>
#include <utility>
#include <weft/detail/tcp_meeting.hpp>

#include "worker.h"

namespace weft::ucx {

using detail::SocketAddress;

// What an operation returns: a request, or at once its status.
class Request {
 public:
  Request() = default;
  explicit Request(ucs_status_ptr_t result) : result_(result) {}
  Request(Request&& other) noexcept : result_(std::exchange(other.result_, nullptr)) {}
  Request& operator=(Request&& other) noexcept {
    std::swap(result_, other.result_);
    return *this;
  }
  // UCX finishes it unwatched.
  ~Request() {
    if (get() != nullptr) ucp().request_free(result_);
  }

  void* get() const { return UCS_PTR_IS_PTR(result_) ? result_ : nullptr; }
  ucs_status_t status() const {
    return get() != nullptr ? ucp().request_check_status(result_) : UCS_PTR_RAW_STATUS(result_);
  }

 private:
  ucs_status_ptr_t result_ = nullptr;
};

// Half of a listener's token tags its connection's messages, which tells them from those of the worker's
// others.
using tcp::Token;
inline ucp_tag_t data_tag(const Token& token) { return token[0] & ~ucp_tag_t{1}; }
inline ucp_tag_t credit_tag(const Token& token) { return token[0] | 1; }
inline constexpr ucp_tag_t kWholeTag = ~ucp_tag_t{0};
inline constexpr ucp_request_param_t kPlainRequest{};

class Endpoint {
 public:
  Endpoint(Worker& worker, const SocketAddress& local, const SocketAddress& listener);
  Endpoint(Worker& worker, ucp_conn_request_h caller);
  Endpoint(const Endpoint&) = delete;

  // Needs nothing from the peer, and ends all access to the buffers of unfinished requests.
  ~Endpoint();

  ucp_ep_h get() const { return endpoint_; }
  std::string peer() const { return peer_.text(); }
  bool has_failed() const { return has_failed_; }
  const std::string& failure() const { return failure_; }

  // The connecting end sends the token in halves, and the other receives it whole.
  void send_token(const Token& token, size_t half);
  void receive_token();
  std::optional<Token> token() const;  // Once that has ended well.

  // The tag of what comes in. Whatever has it and is still unread is dropped with the endpoint.
  void own(ucp_tag_t tag) { incoming_ = tag; }

  // Drops one unread message, if there is one.
  bool drop_message();

  Request flush() const { return Request(ucp().ep_flush_nbx(endpoint_, &kPlainRequest)); }

 private:
  void create(ucp_ep_params_t params);
  void note_failure(ucs_status_t status) noexcept;

  Worker& worker_;
  SocketAddress peer_;
  ucp_ep_h endpoint_ = nullptr;
  bool has_failed_ = false;
  std::string failure_;
  Token token_{};
  Request greeting_;
  std::optional<ucp_tag_t> incoming_;
};

}  // namespace weft::ucx
