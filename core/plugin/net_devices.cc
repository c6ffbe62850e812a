#include "plugin/net_devices.h"

#include <algorithm>
#include <tuple>

namespace weft::plugin {

std::vector<int> choose_devices(std::span<const NetDevice> devices, const Whereabouts& rank) {
  std::vector<int> chosen;
  std::vector<std::string> paths;
  for (const NetDevice& device : devices) {
    if (device.host_driven) chosen.push_back(static_cast<int>(paths.size()));
    paths.push_back(device.pci_path);
  }
  // Reading the buses takes tens of milliseconds on a large machine.
  const bool may_differ = std::adjacent_find(paths.begin(), paths.end(), std::not_equal_to()) != paths.end();
  const std::vector<int> distances = may_differ ? pci_distances(rank, paths) : std::vector<int>(paths.size());
  const auto demerit = [&](int number) {
    const NetDevice& device = devices[number];
    return std::tuple(distances[number], -device.megabits_per_second, ~device.memory_kinds);
  };
  const auto least = demerit(*std::ranges::min_element(chosen, {}, demerit));
  std::erase_if(chosen, [&](int number) { return demerit(number) != least; });
  return chosen;
}

}  // namespace weft::plugin
