#pragma once

#include <vector>
#include <weft/detail/tcp_socket.hpp>
#include <weft/sdk/net.hpp>

namespace weft::tcp {

struct Device : sdk::NetDevice {
  detail::Addresses addresses;  // Its own, and then those to fall back on.
};

// The interfaces that NCCL_SOCKET_IFNAME and its fellow settings select, best first.
std::vector<Device> choose_devices();

}  // namespace weft::tcp
