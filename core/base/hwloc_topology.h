#pragma once

#include <hwloc.h>

#include <memory>

namespace weft {

using HwlocTopology = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)>;

// Null if hwloc cannot tell, or `configure` returns false. That adds the types of object that it needs to
// processors, NUMA nodes and their groups.
template <typename Configure>
HwlocTopology load_hwloc(Configure configure) {
  hwloc_topology_t made = nullptr;
  HwlocTopology topology(hwloc_topology_init(&made) == 0 ? made : nullptr, hwloc_topology_destroy);
  if (!topology) return topology;
  // Left alone, hwloc would move the caller to each processor in turn, and omit those that a cpuset may yet
  // be widened to.
  hwloc_topology_set_flags(made,
                           HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING | HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  hwloc_topology_set_all_types_filter(made, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(made, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(made, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
  if (!configure(made) || hwloc_topology_load(made) != 0) topology.reset();
  return topology;
}

}  // namespace weft
