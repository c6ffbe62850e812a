#include "base/topology.h"

#include <algorithm>

#include "base/hwloc_topology.h"

namespace weft {
namespace {

// Nodes hang beside the tree. One without processors, such as a memory expander, hangs further up or second.
int nearest_node(hwloc_obj_t processor) {
  for (hwloc_obj_t above = processor; above != nullptr; above = above->parent) {
    if (above->memory_first_child != nullptr) return static_cast<int>(above->memory_first_child->os_index);
  }
  return -1;
}

Caches caches_above(hwloc_obj_t processor) {
  Caches caches;
  for (hwloc_obj_t above = processor; above != nullptr; above = above->parent) {
    if (hwloc_obj_type_is_dcache(above->type) == 0) continue;
    if (above->type == HWLOC_OBJ_L2CACHE) caches.second_level = above->attr->cache.size;
    caches.last_level = std::max<size_t>(caches.last_level, above->attr->cache.size);
  }
  return caches;
}

}  // namespace

Topology::Topology(const char* description) {
  const HwlocTopology owner = load_hwloc([&](hwloc_topology_t unloaded) {
    hwloc_topology_set_cache_types_filter(unloaded, HWLOC_TYPE_FILTER_KEEP_ALL);
    return description == nullptr || hwloc_topology_set_synthetic(unloaded, description) == 0;
  });
  hwloc_topology_t topology = owner.get();
  if (topology == nullptr) return;

  for (hwloc_obj_t cpu = nullptr;
       (cpu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, cpu)) != nullptr;) {
    if (cpu->os_index >= processors_.size()) processors_.resize(cpu->os_index + 1);
    hwloc_obj_t socket = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, cpu);
    processors_[cpu->os_index] = {socket != nullptr ? static_cast<int>(socket->logical_index) : -1,
                                  nearest_node(cpu), caches_above(cpu)};
  }
}

int Topology::common(int Processor::*part, std::span<const int> cpus) const {
  if (cpus.empty()) return -1;
  const int first = processor(cpus.front()).*part;
  const auto is_there = [&](int cpu) { return processor(cpu).*part == first; };
  return std::all_of(cpus.begin(), cpus.end(), is_there) ? first : -1;
}

}  // namespace weft
