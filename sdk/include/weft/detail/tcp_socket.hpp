// Not a stable interface: the bundled net plugins share this, and any release may change it.
#pragma once

#include <unistd.h>

#include <utility>
#include <weft/sdk/common.hpp>

#include "socket_address.hpp"

namespace weft::tcp {

using detail::SocketAddress;
using sdk::Error;

inline bool lies_at_the_far_end(int reason) {
  return reason == ECONNREFUSED || reason == ECONNRESET || reason == EPIPE || reason == ETIMEDOUT ||
         reason == EHOSTUNREACH || reason == ENETUNREACH;
}

// "cannot <action>: <reason>", laid at the peer's door if the reason lies there.
inline Error socket_error(const std::string& action, int reason) {
  return {lies_at_the_far_end(reason) ? ncclRemoteError : ncclSystemError,
          "cannot " + action + ": " + std::generic_category().message(reason)};
}

inline bool means_try_again(int reason) { return reason == EAGAIN || reason == EINTR; }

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
