#include "base/pci.h"

#include <filesystem>

#include "base/hwloc_topology.h"

namespace weft {
namespace {

// A path may go on below the function, as that of a virtio device does.
hwloc_obj_t device_at(hwloc_topology_t topology, const std::filesystem::path& path) {
  hwloc_obj_t last = nullptr;
  for (const std::filesystem::path& part : path) {
    if (hwloc_obj_t device = hwloc_get_pcidev_by_busidstring(topology, part.c_str())) last = device;
  }
  return last;
}

hwloc_obj_t home_of(hwloc_topology_t topology, const Whereabouts& rank) {
  if (hwloc_obj_t gpu = device_at(topology, rank.gpu_bus_id)) return gpu;
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> cpus(hwloc_bitmap_alloc(),
                                                                       hwloc_bitmap_free);
  if (!cpus) throw std::bad_alloc();
  for (unsigned word = 0; word < rank.cpus.size(); ++word)
    hwloc_bitmap_set_ith_ulong(cpus.get(), word, rank.cpus[word]);
  return hwloc_get_obj_covering_cpuset(topology, cpus.get());
}

bool holds(hwloc_obj_t whole, hwloc_obj_t part) {
  while (part != nullptr && part != whole) part = part->parent;
  return part != nullptr;
}

}  // namespace

std::vector<int> pci_distances(const Whereabouts& rank, std::span<const std::string> device_paths) {
  std::vector<int> distances(device_paths.size());
  const HwlocTopology topology = load_hwloc([](hwloc_topology_t unloaded) {
    hwloc_topology_set_type_filter(unloaded, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_type_filter(unloaded, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
    // The kernel's own list will do, and that plugin's library leaks its table of names.
    hwloc_topology_set_components(unloaded, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "pci");
    return true;
  });
  hwloc_obj_t home = topology ? home_of(topology.get(), rank) : nullptr;
  if (home == nullptr) return distances;
  for (size_t i = 0; i < distances.size(); ++i) {
    hwloc_obj_t device = device_at(topology.get(), device_paths[i]);
    for (hwloc_obj_t above = home; above->parent != nullptr && !holds(above, device); above = above->parent)
      ++distances[i];
  }
  return distances;
}

}  // namespace weft
