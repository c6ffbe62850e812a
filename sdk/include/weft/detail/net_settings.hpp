// Not a stable interface: the bundled net plugins share this, and any release may change it.
// A plugin may run in any host, so it reads its settings from the environment.
#pragma once

#include <cstdlib>

#include "sockets.hpp"

namespace weft::detail {

inline std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first == text.npos ? "" : text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

// Without surrounding blanks; empty if it is unset.
inline std::string setting(const std::string& name) {
  const char* raw = std::getenv(name.c_str());
  return std::string(trimmed(raw != nullptr ? raw : ""));
}

// Those that NCCL_SOCKET_IFNAME and its fellow settings select, best first; never empty.
inline std::vector<Interface> interfaces_from_settings() {
  std::optional<SocketAddress> near;
  if (const std::string root = setting("NCCL_COMM_ID"); !root.empty()) near = parse_address(root);
  return select_interfaces(setting("NCCL_SOCKET_IFNAME"), setting("NCCL_SOCKET_FAMILY"), near);
}

}  // namespace weft::detail
