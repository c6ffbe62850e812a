#include "base/topology.h"

#include <hwloc.h>

#include <algorithm>
#include <memory>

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
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return;
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology, hwloc_topology_destroy);
  if (description != nullptr && hwloc_topology_set_synthetic(topology, description) != 0) return;

  // Left alone, hwloc would move the caller to each processor in turn, and omit those that a cpuset may yet
  // be widened to.
  hwloc_topology_set_flags(topology,
                           HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING | HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
  hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
  if (hwloc_topology_load(topology) != 0) return;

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
