#include "connection.h"

#include <netinet/tcp.h>
#include <sys/uio.h>

#include <algorithm>

namespace weft::tcp {

Sender::Sender(std::shared_ptr<const Socket> socket) : Direction(std::move(socket)) {
  const int on = 1;
  if (setsockopt(socket_->fd(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0)
    throw socket_error("send to " + socket_->address().text(), errno);
}

std::unique_ptr<Direction> Sender::opposite() const { return std::make_unique<Receiver>(socket_); }
std::unique_ptr<Direction> Receiver::opposite() const { return std::make_unique<Sender>(socket_); }

void Sender::transfer(sdk::NetQueue& queue) {
  // That call comes from isend. Waiting for the first test lets messages that are posted together share a
  // packet.
  if (std::exchange(idle_, false)) return;
  std::array<iovec, 2 * NCCL_NET_MAX_REQUESTS> parts;
  msghdr message{.msg_iov = parts.data()};
  size_t skip = sent_;
  const auto add = [&](const void* data, size_t size) {
    auto* const bytes = static_cast<std::byte*>(const_cast<void*>(data));
    if (size > skip) parts[message.msg_iovlen++] = {bytes + skip, size - skip};
    skip -= std::min(skip, size);
  };
  for (size_t i = 0; i < queue.size(); ++i) {
    add(&queue[i].size, sizeof(Length));
    add(queue[i].data, queue[i].size);
  }

  const ssize_t count = sendmsg(socket_->fd(), &message, MSG_NOSIGNAL);
  if (count < 0) {
    const int reason = errno;
    if (means_try_again(reason)) return;
    throw socket_error("send to " + socket_->address().text(), reason);
  }
  sent_ += count;
  while (!queue.empty() && sent_ >= sizeof(Length) + queue[0].size) {
    sent_ -= sizeof(Length) + queue[0].size;
    queue.finish_oldest(queue[0].size);
  }
  idle_ = queue.empty();
}

void Receiver::transfer(sdk::NetQueue& queue) {
  // Stopping once a message is whole hands it to the host while it is still in the cache.
  const size_t waiting = queue.size();
  deliver_buffered(queue);
  for (bool more = true; more && queue.size() == waiting;) {
    more = read_more();
    deliver_buffered(queue);
  }
}

void Receiver::deliver_buffered(sdk::NetQueue& queue) {
  while (!queue.empty()) {
    if (!missing_) {
      if (buffered_.size() < sizeof length_) return;
      std::memcpy(&length_, buffered_.data(), sizeof length_);
      buffered_ = buffered_.subspan(sizeof length_);

      const sdk::NetMessage& room = queue[0];
      if (length_ > room.size) {
        throw Error(ncclInvalidUsage, socket_->address().text() + " sent " + std::to_string(length_) +
                                          " bytes to a receive of " + std::to_string(room.size));
      }
      missing_.emplace(room.data, length_);
    }
    const size_t count = std::min(missing_->size(), buffered_.size());
    std::copy_n(buffered_.data(), count, missing_->data());
    buffered_ = buffered_.subspan(count);
    missing_ = missing_->subspan(count);
    if (!missing_->empty()) return;
    missing_.reset();
    queue.finish_oldest(length_);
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
  // The plain call spares the kernel two copies from user space, on each turn of a wait.
  const ssize_t result = in_place.empty() ? recv(socket_->fd(), parts[1].iov_base, parts[1].iov_len, 0)
                                          : recvmsg(socket_->fd(), &message, 0);
  if (result == 0) throw Error(ncclRemoteError, socket_->address().text() + " closed the connection");
  if (result < 0) {
    const int reason = errno;
    if (means_try_again(reason)) return false;
    throw socket_error("receive from " + socket_->address().text(), reason);
  }

  const auto count = static_cast<size_t>(result);
  const size_t placed = std::min(count, in_place.size());
  if (missing_) missing_ = in_place.subspan(placed);
  buffered_ = {ahead_.data(), kept + count - placed};
  return buffered_.size() == ahead_.size();
}

}  // namespace weft::tcp
