#include "devices.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <weft/detail/sockets.hpp>

namespace weft::tcp {
namespace {

constexpr int kAssumedMegabitsPerSecond = 10'000;  // Virtual interfaces report no speed.

// Without surrounding blanks; empty if it is unset.
std::string_view setting(const char* name) {
  const char* raw = std::getenv(name);
  const std::string_view text = raw != nullptr ? raw : "";
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first == text.npos ? "" : text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

Device describe(const detail::Interface& interface) {
  const auto folder = std::filesystem::path("/sys/class/net") / interface.name;
  int speed = 0;
  std::ifstream(folder / "speed") >> speed;
  std::error_code is_virtual;
  return {{interface.name, speed > 0 ? speed : kAssumedMegabitsPerSecond,
           std::filesystem::canonical(folder / "device", is_virtual)},
          interface.address};
}

}  // namespace

std::vector<Device> choose_devices() {
  std::optional<SocketAddress> near;
  if (const std::string_view root = setting("NCCL_COMM_ID"); !root.empty())
    near = detail::parse_address(root);
  std::vector<Device> devices;
  for (const detail::Interface& interface :
       detail::select_interfaces(setting("NCCL_SOCKET_IFNAME"), setting("NCCL_SOCKET_FAMILY"), near)) {
    devices.push_back(describe(interface));
  }
  return devices;
}

}  // namespace weft::tcp
