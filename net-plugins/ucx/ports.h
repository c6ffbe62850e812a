// Which RDMA ports and which interface UCX is given. Left to itself it would use all, also those that lead
// nowhere, such as a container bridge.
#pragma once

#include <filesystem>
#include <string>
#include <vector>
#include <weft/detail/socket_address.hpp>

namespace weft::ucx {

// An RDMA port or a network interface, under UCX's name for it.
struct Port {
  std::string name;
  std::string link_layer;  // Empty for an interface.
  bool is_up = false;
  int megabits_per_second = 0;  // Not positive if it is unknown.
  std::filesystem::path folder;

  bool is_rdma() const { return !link_layer.empty(); }
};

struct Ports {
  std::vector<Port> rdma;  // Fastest first.
  Port interface;          // Connections are set up over it, and stay there if there is no RDMA port.
  detail::SocketAddress address;
};

// By UCX_NET_DEVICES, UCX_TLS and NCCL_SOCKET_IFNAME. Throws if they select nothing that is up.
Ports choose_ports();

// UCX_TLS, or the default. It has tcp, over which UCX's connection manager must begin.
std::string choose_transports(bool for_rdma);

}  // namespace weft::ucx
