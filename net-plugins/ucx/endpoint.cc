#include "endpoint.h"

namespace weft::ucx {

// UCX refuses a call that the kernel would make from an interface that it was not given.
Endpoint::Endpoint(Worker& worker, const SocketAddress& local, const SocketAddress& listener)
    : worker_(worker), peer_(listener) {
  create({.field_mask =
              UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR,
          .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
          .sockaddr = {peer_.get(), peer_.size()},
          .local_sockaddr = {local.get(), local.size()}});
}

Endpoint::Endpoint(Worker& worker, ucp_conn_request_h caller) : worker_(worker) {
  ucp_conn_request_attr_t attributes{.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR};
  if (ucp().conn_request_query(caller, &attributes) == UCS_OK)
    peer_ = SocketAddress(reinterpret_cast<const sockaddr&>(attributes.client_address));
  create({.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = caller});
}

void Endpoint::create(ucp_ep_params_t params) {
  // In the default mode a peer's failure goes unreported, or aborts the process.
  params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  params.err_handler = {
      [](void* self, ucp_ep_h, ucs_status_t status) { static_cast<Endpoint*>(self)->note_failure(status); },
      this};
  if (const ucs_status_t status = ucp().ep_create(worker_.get(), &params, &endpoint_); status != UCS_OK) {
    endpoint_ = nullptr;
    note_failure(status);
  }
}

// What UCX has logged is at hand only on this thread, and only now.
void Endpoint::note_failure(ucs_status_t status) noexcept {
  has_failed_ = true;
  sdk::guard([&] { failure_ = explain(status); });
}

Endpoint::~Endpoint() {
  if (endpoint_ == nullptr) return;
  // UCX keeps events for later by descriptor. A caller that got this one's number would get them, and abort.
  const EventsPaused paused;
  const ucp_request_param_t at_once{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                    .flags = UCP_EP_CLOSE_FLAG_FORCE};
  const Request closing(ucp().ep_close_nbx(endpoint_, &at_once));
  worker_.catch_up();  // Only now does UCX let go of its sockets and queue pairs.
  while (drop_message()) continue;
}

void Endpoint::send_token(const Token& token, size_t half) {
  token_ = token;
  if (!has_failed())
    greeting_ = Request(ucp().stream_send_nbx(endpoint_, &token_[half], sizeof token_[half], &kPlainRequest));
}

// Unlike a tagged message, a stream is known to come from this endpoint.
void Endpoint::receive_token() {
  const ucp_request_param_t whole{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                  .flags = UCP_STREAM_RECV_FLAG_WAITALL};
  size_t length = 0;
  if (!has_failed())
    greeting_ = Request(ucp().stream_recv_nbx(endpoint_, &token_, sizeof token_, &length, &whole));
}

std::optional<Token> Endpoint::token() const {
  return endpoint_ != nullptr && greeting_.status() == UCS_OK ? std::optional(token_) : std::nullopt;
}

bool Endpoint::drop_message() {
  ucp_tag_recv_info_t info;
  ucp_tag_message_h message =
      incoming_ ? ucp().tag_probe_nb(worker_.get(), *incoming_, kWholeTag, 1, &info) : nullptr;
  if (message == nullptr) return false;
  const Request truncated(ucp().tag_msg_recv_nbx(worker_.get(), nullptr, 0, message, &kPlainRequest));
  return true;
}

}  // namespace weft::ucx
