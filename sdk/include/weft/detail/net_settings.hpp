// Not a stable interface: the bundled net plugins share this, and any release may change it.
// A plugin may run in any host, so it reads its settings from the environment.
#pragma once

#include <chrono>
#include <climits>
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

// Written as in C, as NCCL reads it.
inline std::optional<int> parse_number(const std::string& text, int least, int most) {
  char* end = nullptr;
  const long long number = std::strtoll(text.c_str(), &end, 0);
  if (text.empty() || *end != '\0' || number < least || number > most) return std::nullopt;
  return number;
}

// Nothing if it is unset, or negative where that is allowed.
inline std::optional<int> number_setting(const char* name, int least, int most) {
  const std::string text = setting(name);
  if (text.empty()) return std::nullopt;
  const std::optional<int> number = parse_number(text, least, most);
  if (!number) {
    throw std::invalid_argument(name + ("=" + text) + " is not a number from " + std::to_string(least) +
                                " to " + std::to_string(most));
  }
  return *number < 0 ? std::nullopt : number;
}

// Weft's core has refused a bad value by now, and another host knows nothing of this setting.
inline std::chrono::seconds network_timeout_from_settings() {
  return std::chrono::seconds(parse_number(setting("WEFT_NETWORK_TIMEOUT"), 1, INT_MAX).value_or(30));
}

// Those that NCCL_SOCKET_IFNAME and its fellow settings select, best first; never empty.
inline std::vector<Interface> interfaces_from_settings() {
  std::optional<SocketAddress> near;
  if (const std::string root = setting("NCCL_COMM_ID"); !root.empty()) near = parse_address(root);
  return select_interfaces(setting("NCCL_SOCKET_IFNAME"), setting("NCCL_SOCKET_FAMILY"), near);
}

}  // namespace weft::detail
