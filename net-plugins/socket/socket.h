#pragma once

#include <unistd.h>

#include <utility>
#include <weft/detail/socket_address.hpp>

namespace weft::tcp {

using detail::SocketAddress;

// Owns a descriptor, and knows the address to name in errors: the peer's, or a listener's own.
class Socket {
 public:
  Socket(int fd, const SocketAddress& address) : fd_(fd), address_(address) {}
  Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)), address_(other.address_) {}
  ~Socket() {
    if (fd_ >= 0) close(fd_);
  }

  int fd() const { return fd_; }
  const SocketAddress& address() const { return address_; }

 private:
  int fd_;
  SocketAddress address_;
};

}  // namespace weft::tcp
