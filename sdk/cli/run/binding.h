#pragma once

#include <hwloc.h>

#include <memory>

namespace weft::cli {

// The physical cores that this process may run on.
class Cores {
 public:
  Cores();

  // Binds the calling process to one core, with its hardware threads. The ranks are spaced evenly over the
  // cores, and share one only when they outnumber them.
  void bind(int rank, int ranks) const;

 private:
  std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> topology_{nullptr,
                                                                               hwloc_topology_destroy};
};

}  // namespace weft::cli
