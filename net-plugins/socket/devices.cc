#include "devices.h"

#include <filesystem>
#include <fstream>
#include <weft/detail/net_settings.hpp>

namespace weft::tcp {
namespace {

constexpr int kAssumedMegabitsPerSecond = 10'000;  // Virtual interfaces report no speed.

Device describe(const detail::Interface& interface) {
  // An address may have a label such as eth0:1.
  const auto folder =
      std::filesystem::path("/sys/class/net") / interface.name.substr(0, interface.name.find(':'));
  int speed = 0;
  std::ifstream(folder / "speed") >> speed;
  std::error_code is_virtual;
  return {{interface.name, speed > 0 ? speed : kAssumedMegabitsPerSecond,
           std::filesystem::canonical(folder / "device", is_virtual)},
          interface.addresses()};
}

// Amazon's and Google's clouds cap a single flow well below the speed of their cards. Elsewhere one stream
// carries all that the one thread which drives it can.
int streams_of(const Device& device) {
  constexpr int kMostStreams = 8;
  constexpr int kStreamsInACloud = 4;
  const std::optional<int> threads = detail::number_setting("NCCL_SOCKET_NTHREADS", -2, 1024);
  const std::optional<int> sockets = detail::number_setting("NCCL_NSOCKS_PERTHREAD", -2, 1024);
  if (threads || sockets) return std::clamp(threads.value_or(1) * sockets.value_or(1), 1, kMostStreams);
  std::string vendor;
  if (!device.pci_path.empty()) std::ifstream(device.pci_path + "/vendor") >> vendor;
  return vendor == "0x1d0f" || vendor == "0x1ae0" ? kStreamsInACloud : 1;
}

}  // namespace

// Hosts stripe across devices, so an interface is listed once for each of its streams.
std::vector<Device> choose_devices() {
  std::vector<Device> devices;
  for (const detail::Interface& interface : detail::interfaces_from_settings()) {
    Device device = describe(interface);
    device.guid = devices.size();
    devices.insert(devices.end(), streams_of(device), device);
  }
  return devices;
}

}  // namespace weft::tcp
