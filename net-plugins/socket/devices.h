#pragma once

#include <vector>
#include <weft/detail/tcp_socket.hpp>
#include <weft/sdk/net.hpp>

namespace weft::tcp {

struct Device : sdk::NetDevice {
  SocketAddress address;
};

// The interfaces that NCCL_SOCKET_IFNAME and its fellow settings select, best first.
std::vector<Device> choose_devices();

}  // namespace weft::tcp
