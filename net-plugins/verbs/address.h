// How a port is addressed, and the path from one to another. Nothing here touches a device.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <span>
#include <string>

#include "settings.h"

namespace weft::verbs {

// It travels between machines as plain bytes.
struct PortAddress {
  std::string label() const;  // "mlx5_0 port 1"
  std::string text() const;   // With the address behind it.
  bool is_roce() const { return gid_type != IBV_GID_TYPE_IB; }
  bool is_routable() const;  // On RoCE, a port that was given no address is not.
  bool is_of_a_kind_with(const PortAddress& other) const;  // Ports that are not cannot talk.

  ibv_gid gid{};
  std::array<char, IBV_SYSFS_NAME_MAX> device{};
  uint16_t lid = 0;
  uint8_t port = 0;
  uint8_t gid_index = 0;
  uint8_t gid_type = IBV_GID_TYPE_IB;
  uint8_t mtu = 0;  // An ibv_mtu.
  uint8_t needs_global_route = 0;
  uint8_t unused = 0;
};

struct Service {
  uint8_t traffic_class = 0;
  uint8_t level = 0;
};

// The entry with the wanted index, or else the one most likely to reach other machines. Null if there is
// none.
const ibv_gid_entry* choose_gid(std::span<const ibv_gid_entry> table, int port, std::optional<int> wanted);

// "0 (RoCE v2 fe80::1), 1 (RoCE v2 192.0.2.1)"
std::string describe_gids(std::span<const ibv_gid_entry> table, int port);

// `configured` is the communicator's traffic class, or -1. On InfiniBand it stands for the service level.
Service choose_service(const Settings& settings, bool is_roce, int configured);

// Throws if the two cannot talk to each other.
ibv_ah_attr path_between(const PortAddress& local, const PortAddress& remote, Service service);

}  // namespace weft::verbs
