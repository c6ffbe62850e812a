#include "connection.h"

#include <sys/uio.h>

#include <algorithm>

namespace weft::tcp {

Request* Connection::post(void* data, size_t length) {
  Request& request = requests_[posted_ % requests_.size()];
  if (request.connection != nullptr) return nullptr;
  request = {this, static_cast<std::byte*>(data), length};
  ++posted_;
  // Behind an unfinished request the socket is known to be stalled, and a try would waste a system call.
  if (unfinished_count() == 1) advance();
  return &request;
}

std::optional<size_t> Connection::test(Request& request) {
  if (!request.done) advance();
  if (request.done) {
    request.connection = nullptr;
    return request.length;
  }
  if (failure_) throw Error(*failure_);
  return std::nullopt;
}

void Connection::advance() {
  try {
    if (!failure_) transfer();
  } catch (const Error& error) {
    failure_ = error;
  }
}

void Sender::transfer() {
  std::array<iovec, 2 * NCCL_NET_MAX_REQUESTS> parts;
  msghdr message{.msg_iov = parts.data()};
  size_t skip = sent_;
  const auto add = [&](void* data, size_t size) {
    if (size > skip) parts[message.msg_iovlen++] = {static_cast<std::byte*>(data) + skip, size - skip};
    skip -= std::min(skip, size);
  };
  for (size_t i = 0; i < unfinished_count(); ++i) {
    Request& request = unfinished(i);
    add(&request.length, sizeof(Length));
    add(request.data, request.length);
  }

  const ssize_t count = sendmsg(socket().fd(), &message, MSG_NOSIGNAL);
  if (count < 0) {
    const int reason = errno;
    if (means_try_again(reason)) return;
    throw socket_error("send to " + socket().address().text(), reason);
  }
  sent_ += count;
  while (unfinished_count() > 0 && sent_ >= sizeof(Length) + unfinished(0).length) {
    sent_ -= sizeof(Length) + unfinished(0).length;
    finish_oldest();
  }
}

void Receiver::transfer() {
  // Stopping once a message is whole hands it to the host while it is still in the cache.
  const size_t waiting = unfinished_count();
  deliver_buffered();
  for (bool more = true; more && unfinished_count() == waiting;) {
    more = read_more();
    deliver_buffered();
  }
}

void Receiver::deliver_buffered() {
  while (unfinished_count() > 0) {
    if (!missing_) {
      Length length = 0;
      if (buffered_.size() < sizeof length) return;
      std::memcpy(&length, buffered_.data(), sizeof length);
      buffered_ = buffered_.subspan(sizeof length);

      Request& request = unfinished(0);
      if (length > request.length) {
        throw Error(ncclInvalidUsage, socket().address().text() + " sent " + std::to_string(length) +
                                          " bytes to a receive of " + std::to_string(request.length));
      }
      request.length = length;
      missing_.emplace(request.data, length);
    }
    const size_t count = std::min(missing_->size(), buffered_.size());
    std::copy_n(buffered_.data(), count, missing_->data());
    buffered_ = buffered_.subspan(count);
    missing_ = missing_->subspan(count);
    if (!missing_->empty()) return;
    missing_.reset();
    finish_oldest();
  }
}

// Returns whether the socket may hold more. Whatever is still buffered is the start of a length.
bool Receiver::read_more() {
  const size_t kept = buffered_.size();
  std::memmove(ahead_.data(), buffered_.data(), kept);
  buffered_ = {ahead_.data(), kept};

  const std::span<std::byte> in_place = missing_.value_or(std::span<std::byte>());
  std::array<iovec, 2> parts{{{in_place.data(), in_place.size()}, {&ahead_[kept], ahead_.size() - kept}}};
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t result = recvmsg(socket().fd(), &message, 0);
  if (result == 0) throw Error(ncclRemoteError, socket().address().text() + " closed the connection");
  if (result < 0) {
    const int reason = errno;
    if (means_try_again(reason)) return false;
    throw socket_error("receive from " + socket().address().text(), reason);
  }

  const auto count = static_cast<size_t>(result);
  const size_t placed = std::min(count, in_place.size());
  if (missing_) missing_ = in_place.subspan(placed);
  buffered_ = {ahead_.data(), kept + count - placed};
  return buffered_.size() == ahead_.size();
}

}  // namespace weft::tcp
