#include "devices.h"

#include <filesystem>
#include <fstream>
#include <weft/detail/net_settings.hpp>

namespace weft::tcp {
namespace {

constexpr int kAssumedMegabitsPerSecond = 10'000;  // Virtual interfaces report no speed.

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
  std::vector<Device> devices;
  for (const detail::Interface& interface : detail::interfaces_from_settings())
    devices.push_back(describe(interface));
  return devices;
}

}  // namespace weft::tcp
