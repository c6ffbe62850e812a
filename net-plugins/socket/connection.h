// Messages over one TCP stream, each behind its length.
//
// Bytes flow one way, unless the host turns a connection around. A socket that is closed with unread bytes
// resets its connection and drops what it has not sent yet; a sender never has any, so it may close as soon
// as the kernel has its last message.
#pragma once

#include <array>
#include <optional>
#include <weft/detail/tcp_socket.hpp>
#include <weft/sdk/net.hpp>

namespace weft::tcp {

using Length = uint64_t;
static_assert(sizeof(Length) == sizeof(sdk::NetMessage::size), "a message's size is sent from where it lies");

class Direction : public sdk::NetConnection {
 public:
  explicit Direction(std::shared_ptr<const Socket> socket) : socket_(std::move(socket)) {}

  // With both on one stream, acknowledgements ride on data instead of taking packets of their own.
  virtual std::unique_ptr<Direction> opposite() const = 0;

 protected:
  std::shared_ptr<const Socket> socket_;
};

class Sender final : public Direction {
 public:
  explicit Sender(std::shared_ptr<const Socket> socket);

  std::unique_ptr<Direction> opposite() const override;
  void transfer(sdk::NetQueue& queue) override;

 private:
  size_t sent_ = 0;  // Of the oldest unfinished message, its length field included.
  bool idle_ = true;
};

class Receiver final : public Direction {
 public:
  using Direction::Direction;

  std::unique_ptr<Direction> opposite() const override;
  void transfer(sdk::NetQueue& queue) override;

 private:
  void deliver_buffered(sdk::NetQueue& queue);
  bool read_more();

  // Where a message ends is unknown until its length is here, so reading ahead cannot go to the host's
  // buffer. With this one a small message takes one system call, and all but the start of a large one lands
  // in place.
  std::array<std::byte, 8192> ahead_;
  std::span<std::byte> buffered_{ahead_.data(), 0};
  std::optional<std::span<std::byte>> missing_;  // What the oldest message lacks, once its length is known.
  Length length_ = 0;
};

}  // namespace weft::tcp
