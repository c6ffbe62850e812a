#pragma once

#include "bootstrap/socket.h"

namespace weft::bootstrap {

// Opens one socket after another to a listener, until one gets through.
class Dialer {
 public:
  // To a peer, by way of its Unix socket if it is on this machine and that can be reached.
  Dialer(const Addresses& theirs, const Addresses& ours, std::optional<uint64_t> local_name = std::nullopt)
      : itinerary_(theirs, ours, network_timeout()), local_name_(local_name) {}

  static Dialer to_users(const SocketAddress& address);

  Fd dial();
  detail::Itinerary& itinerary() { return itinerary_; }

 private:
  detail::Itinerary itinerary_;
  std::optional<uint64_t> local_name_;
  bool is_users_ = false;
};

}  // namespace weft::bootstrap
