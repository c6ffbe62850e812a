// Messages over one TCP stream, each behind its length.
//
// Bytes flow one way only. A socket that is closed with unread bytes resets its connection and drops what it
// has not sent yet; a sender never has any, so it may close as soon as the kernel has its last message.
#pragma once

#include <weft/abi/net_common.h>

#include <array>
#include <optional>

#include "error.h"
#include "socket.h"

namespace weft::tcp {

using Length = uint64_t;

inline constexpr size_t kLargestMessage = size_t{1} << 30;  // The ABI reports sizes as int.

class Connection;

struct Request {
  Connection* connection = nullptr;  // Null while the slot is free.
  std::byte* data = nullptr;
  Length length = 0;  // For a receive, the room until the message's length has arrived.
  bool done = false;
};

// The queue of requests that both ends have.
class Connection {
 public:
  explicit Connection(Socket socket) : socket_(std::move(socket)) {}
  virtual ~Connection() = default;

  // Null if every slot is taken.
  Request* post(void* data, size_t length);

  // The bytes moved once the request is done, which frees it. A broken connection throws here, and only for
  // requests that it left unfinished: a peer may close while its last messages wait to be tested.
  std::optional<size_t> test(Request& request);

 protected:
  // Moves what can be moved without waiting. There is an unfinished request.
  virtual void transfer() = 0;

  const Socket& socket() const { return socket_; }
  size_t unfinished_count() const { return posted_ - finished_; }
  Request& unfinished(size_t index) { return requests_[(finished_ + index) % requests_.size()]; }
  void finish_oldest() { requests_[finished_++ % requests_.size()].done = true; }

 private:
  void advance();

  Socket socket_;
  std::array<Request, NCCL_NET_MAX_REQUESTS> requests_;
  uint64_t posted_ = 0;
  uint64_t finished_ = 0;
  std::optional<Error> failure_;
};

class Sender final : public Connection {
 public:
  using Connection::Connection;

 private:
  void transfer() override;

  size_t sent_ = 0;  // Of the oldest unfinished message, its length field included.
};

class Receiver final : public Connection {
 public:
  using Connection::Connection;

 private:
  void transfer() override;
  void deliver_buffered();
  bool read_more();

  // Where a message ends is unknown until its length is here, so reading ahead cannot go to the host's
  // buffer. With this one a small message takes one system call, and all but the start of a large one lands
  // in place.
  std::array<std::byte, 8192> ahead_;
  std::span<std::byte> buffered_{ahead_.data(), 0};
  std::optional<std::span<std::byte>> missing_;  // What the oldest request lacks, once its length is known.
};

}  // namespace weft::tcp
