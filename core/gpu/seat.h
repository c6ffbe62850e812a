// Where a rank sits among the GPUs, and what follows from where they all do.
#pragma once

#include "bootstrap/roster.h"
#include "gpu/device.h"

namespace weft::gpu {

struct Seat {
  // Loads the kernel. Throws if the device cannot serve a communicator of that size.
  Seat(const Device& on, int ranks, int most_blocks);

  Device device;
  DeviceInfo info{};
  bootstrap::GpuCard card;
  bool lends_memory_to_net = false;  // If the plugin takes it.
};

// The thread blocks that each rank may use. Blocks wait for each other, so all must fit on their GPU at once.
int blocks_for_each_rank(const bootstrap::Roster& roster, bool networked);

}  // namespace weft::gpu
