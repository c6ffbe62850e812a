#include "run/binding.h"

#include "base/error.h"

namespace weft::cli {

Cores::Cores() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) fail_system("read the processor topology");
  topology_.reset(topology);

  const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> allowed{hwloc_bitmap_alloc(),
                                                                              hwloc_bitmap_free};
  if (hwloc_topology_load(topology) != 0 ||
      hwloc_get_cpubind(topology, allowed.get(), HWLOC_CPUBIND_THREAD) != 0 ||
      hwloc_topology_restrict(topology, allowed.get(), HWLOC_RESTRICT_FLAG_REMOVE_CPULESS) != 0) {
    fail_system("read the processor topology");
  }
}

void Cores::bind(int rank, int ranks) const {
  const int depth = hwloc_get_type_or_below_depth(topology_.get(), HWLOC_OBJ_CORE);
  const size_t cores = hwloc_get_nbobjs_by_depth(topology_.get(), depth);
  const hwloc_obj* core = hwloc_get_obj_by_depth(topology_.get(), depth, rank * cores / ranks);
  if (hwloc_set_cpubind(topology_.get(), core->cpuset, HWLOC_CPUBIND_THREAD) != 0) {
    fail_system("bind to a core");
  }
}

}  // namespace weft::cli
