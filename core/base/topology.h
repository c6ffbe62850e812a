#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace weft {

// In bytes; 0 if unknown.
struct Caches {
  size_t second_level = 0;
  size_t last_level = 0;
};

// The socket, the NUMA node and the caches of each processor, by the kernel's numbers.
class Topology {
 public:
  // This machine's, or an empty one if hwloc cannot tell. hwloc opens every plugin that is installed for it,
  // which takes milliseconds and maps megabytes, so the facts are copied out and hwloc is closed again.
  Topology() : Topology(nullptr) {}

  // A made-up machine, in hwloc's synthetic notation.
  explicit Topology(const char* description);

  // -1 unless one holds them all.
  int common_node(std::span<const int> cpus) const { return common(&Processor::node, cpus); }
  int common_socket(std::span<const int> cpus) const { return common(&Processor::socket, cpus); }

  Caches caches(int cpu) const { return processor(cpu).caches; }

 private:
  struct Processor {
    int socket = -1;
    int node = -1;
    Caches caches;
  };

  int common(int Processor::*part, std::span<const int> cpus) const;

  Processor processor(int cpu) const {
    return static_cast<size_t>(cpu) < processors_.size() ? processors_[cpu] : Processor();
  }

  std::vector<Processor> processors_;
};

}  // namespace weft
