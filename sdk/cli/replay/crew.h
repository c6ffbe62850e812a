// The replay's own communicator, of all its ranks.
#pragma once

#include <span>

#include "bench/handles.h"
#include "bench/workspace.h"

namespace weft::cli::recorded {

// Its calls go through the workspace's output, which must have this much.
inline constexpr size_t kCrewBytes = 256 << 10;

class Crew {
 public:
  Crew(const Workspace& space, int rank, int ranks);

  int rank() const { return rank_; }

  // Each number becomes the minimum or the sum of all ranks'.
  void reduce(std::span<double> numbers, ncclRedOp_t op) const;

  void send(const ncclUniqueId& id, int to) const;
  ncclUniqueId receive(int from) const;

  // For the calls that were made on that communicator.
  void await(ncclComm_t comm) const;

 private:
  void stage(std::span<const std::byte> bytes) const;
  void fetch(std::span<std::byte> bytes) const;

  const Workspace& space_;
  int rank_;
  cli::Communicator comm_;
};

}  // namespace weft::cli::recorded
