#include "handshake.h"

#include <unistd.h>

#include "connection.h"

namespace weft::ucx {

Listener::Listener(std::shared_ptr<Worker> worker) : worker_(std::move(worker)) {
  if (getentropy(&handle_.token, sizeof(Token)) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot draw a token");
  const Worker::Turn turn(*worker_);
  handle_.address = worker_->door().address();
  worker_->door().expect(handle_.token);
}

Listener::~Listener() {
  const Worker::Turn turn(*worker_);
  worker_->door().forget(handle_.token);
}

std::unique_ptr<sdk::NetConnection> Listener::accept() {
  const Worker::Turn turn(*worker_);
  worker_->catch_up();
  std::unique_ptr<Endpoint> endpoint = worker_->door().admit(handle_.token);
  return endpoint ? std::make_unique<Receiver>(worker_, std::move(endpoint), handle_.token) : nullptr;
}

Connector::Connector(std::shared_ptr<Worker> worker, const Handle& handle, const SocketAddress& local)
    : worker_(std::move(worker)) {
  const Worker::Turn turn(*worker_);
  endpoint_ = std::make_unique<Endpoint>(*worker_, local, handle.address.seen_from(local));
  endpoint_->own(credit_tag(handle.token));
  endpoint_->send_token(handle.token, 0);
}

Connector::~Connector() {
  const Worker::Turn turn(*worker_);
  endpoint_.reset();
  delivery_.reset();
}

// A send ends once UCX has copied it, also on a path that leads nowhere, so a flush must follow. It comes
// before the second half, since a peer that has the whole token may leave without answering.
void Connector::send_the_rest() {
  const std::optional<Token> token = endpoint_->token();
  if (!token || endpoint_->has_failed()) return;
  if (!delivery_) delivery_ = endpoint_->flush();
  was_answered_ = delivery_->status() == UCS_OK;
  if (was_answered_) endpoint_->send_token(*token, 1);
}

std::unique_ptr<sdk::NetConnection> Connector::poll() {
  const Worker::Turn turn(*worker_);
  worker_->catch_up();
  if (!was_answered_) send_the_rest();
  if (const std::optional<Token> token = endpoint_->token(); token && was_answered_)
    return std::make_unique<Sender>(worker_, std::move(endpoint_), *token);
  if (!endpoint_->has_failed() && Clock::now() - begun_ < kTimeToAnswer) return nullptr;
  const std::string cause = endpoint_->has_failed()
                                ? endpoint_->failure()
                                : "no answer in " + std::to_string(kTimeToAnswer.count()) + " s";
  throw Error(ncclRemoteError, "cannot connect to " + endpoint_->peer() + ": " + cause +
                                   "; check that the peer runs, that no firewall is in the way, and that "
                                   "NCCL_SOCKET_IFNAME, UCX_NET_DEVICES and UCX_TLS suit both ends" +
                                   worker_->memory_advice());
}

}  // namespace weft::ucx
