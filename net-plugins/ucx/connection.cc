#include "connection.h"

#include <algorithm>

namespace weft::ucx {
namespace {

constexpr size_t kCredit = 2 << 20;  // What one empty message stands for.
constexpr size_t kWindow = 3 * kCredit;

constexpr const char* kLikelyCause = "; the peer has closed, died or been cut off";

// What an unread message takes at the receiver. A longer one than a credit waits at the sender.
size_t weight_of(size_t bytes) {
  constexpr size_t kBookkeeping = 1 << 10;
  return std::min(bytes + kBookkeeping, kCredit);
}

}  // namespace

Connection::~Connection() {
  const Worker::Turn turn(*worker_);
  for (const Request& request : requests_) {
    if (request.get() != nullptr) ucp().request_cancel(worker_->get(), request.get());
  }
  // Only an unmatched receive can be cancelled. Any other request uses the host's buffer until the endpoint
  // goes.
  const auto is_running = [](const Request& request) { return request.status() == UCS_INPROGRESS; };
  if (std::none_of(requests_.begin(), requests_.end(), is_running))
    worker_->close_later(std::move(endpoint_));
  endpoint_.reset();
  requests_.clear();
}

void Connection::transfer(sdk::NetQueue& queue) {
  const Worker::Turn turn(*worker_);
  // Stopping at the first finished message hands it over while it is in the cache, and lets the host post the
  // next receive before UCX reads on and has to copy aside. The bound lets other threads have their turn.
  for (int round = 0; round < 16; ++round) {
    if (advance(queue)) return;
    if (!worker_->progress()) break;
  }
  if (advance(queue) || !endpoint_->has_failed()) return;
  worker_->catch_up();  // The news of a close can overtake the last messages.
  if (!advance(queue)) fail(endpoint_->failure());
}

// Returns whether any message was finished.
bool Connection::advance(sdk::NetQueue& queue) {
  while (requests_.size() < queue.size()) {
    std::optional<Request> request = post(queue[requests_.size()]);
    if (!request) break;
    requests_.push_back(std::move(*request));
  }
  const size_t before = requests_.size();
  while (!requests_.empty()) {
    const std::optional<size_t> size = outcome(requests_.front(), queue[0]);
    if (!size) break;
    requests_.pop_front();
    queue.finish_oldest(*size);
  }
  return requests_.size() < before;
}

std::optional<Request> Sender::post(const sdk::NetMessage& message) {
  while (uncredited_ >= kWindow && endpoint_->drop_message()) uncredited_ -= kCredit;
  if (uncredited_ >= kWindow || endpoint_->has_failed()) return std::nullopt;
  uncredited_ += weight_of(message.size);
  return Request(
      ucp().tag_send_nbx(endpoint_->get(), message.data, message.size, data_tag(token_), &kPlainRequest));
}

std::optional<size_t> Sender::outcome(const Request& request, const sdk::NetMessage& message) {
  const ucs_status_t status = request.status();
  if (UCS_STATUS_IS_ERR(status)) fail(explain(status));
  return status == UCS_OK ? std::optional(message.size) : std::nullopt;
}

void Sender::fail(const std::string& cause) const {
  throw Error(ncclRemoteError, "cannot send to " + endpoint_->peer() + ": " + cause + kLikelyCause);
}

std::optional<Request> Receiver::post(const sdk::NetMessage& message) {
  // UCX 1.13 gives the length only through a request.
  const ucp_request_param_t with_request{.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
  return Request(ucp().tag_recv_nbx(worker_->get(), message.data, message.size, data_tag(token_), kWholeTag,
                                    &with_request));
}

std::optional<size_t> Receiver::outcome(const Request& request, const sdk::NetMessage& message) {
  ucp_tag_recv_info_t info{};
  const ucs_status_t status =
      request.get() != nullptr ? ucp().tag_recv_request_test(request.get(), &info) : request.status();
  if (status == UCS_INPROGRESS) return std::nullopt;
  if (status == UCS_ERR_MESSAGE_TRUNCATED) {
    throw Error(ncclInvalidUsage, endpoint_->peer() + " sent " + std::to_string(info.length) +
                                      " bytes to a receive of " + std::to_string(message.size));
  }
  if (status != UCS_OK) fail(explain(status));

  uncredited_ += weight_of(info.length);
  if (uncredited_ >= kCredit && !endpoint_->has_failed()) {
    uncredited_ -= kCredit;
    const Request credit(
        ucp().tag_send_nbx(endpoint_->get(), nullptr, 0, credit_tag(token_), &kPlainRequest));
  }
  return info.length;
}

void Receiver::fail(const std::string& cause) const {
  throw Error(ncclRemoteError, "cannot receive from " + endpoint_->peer() + ": " + cause + kLikelyCause);
}

}  // namespace weft::ucx
