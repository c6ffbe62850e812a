#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace weft {

// Where a rank's data is.
struct Whereabouts {
  std::vector<uint64_t> cpus;  // As in Placement.
  std::string gpu_bus_id;      // Empty on the host.
};

// For each device's folder under /sys, how many levels of hwloc's tree lie between the rank and the nearest
// part of the machine that holds both. A device that hwloc does not know belongs to the whole machine.
std::vector<int> pci_distances(const Whereabouts& rank, std::span<const std::string> device_paths);

}  // namespace weft
