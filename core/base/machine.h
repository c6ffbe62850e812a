// What this process can learn about the machine under it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/topology.h"

namespace weft {

// Where a rank runs. Ranks exchange these at init.
struct Placement {
  std::string host_name;
  uint64_t host = 0;  // Equal on one machine: a hash of NCCL_HOSTID, or else of host name and boot id.
  std::vector<uint64_t> cpus;      // The calling thread's affinity, as a bit mask; cpusets narrow it.
  uint32_t quota_millicores = 0;   // The tightest CPU quota of the process's cgroups; 0 if there is none.
  uint64_t quota_group = 0;        // Equal for processes that share that quota.
  int32_t numa_node = -1;          // The one node that holds all of `cpus`; -1 if they span several.
  int32_t socket = -1;             // Likewise.
  uint64_t network_namespace = 0;  // Memory is passed over Unix sockets, which reach no further.
};

// The calling thread's placement. What cannot be read keeps its default.
Placement this_placement();

// Whole cores that one process with this placement can keep busy; at least 1.
int usable_cores(const Placement& placement);

// For each rank, whether the ranks that compete for its processors or its quota outnumber the cores they
// have.
std::vector<bool> crowded_ranks(std::span<const Placement> ranks);

// Asks that untouched pages come from a node, or from both in turn if the two differ. A node of -1 has no
// say, and a refusal by the kernel is no error. `pages` must start on a page boundary.
void prefer_numa_nodes(std::span<std::byte> pages, int node, int other_node);

// Those of the calling thread's processor. The first call in a process loads the topology, which takes
// milliseconds and about 1.5 MiB: ask only once the answer matters.
Caches these_caches();

}  // namespace weft
