// Runs the blocks of a launch.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>

#include "gpu/emulator/address_space.h"

namespace weft::test::emulator {

inline constexpr uint64_t kTicksPerSecond =
    100'000'000;  // Not nanoseconds, so that a missing conversion shows.

class Grids {
 public:
  explicit Grids(AddressSpace& memory) : memory_(memory) {}

  // Returns when the kernel has ended. Its blocks start in order, as room for them comes free on the device.
  void run(int device, int resident_blocks, const gpu::Launch& launch);

 private:
  AddressSpace& memory_;
  std::mutex mutex_;
  std::condition_variable has_room_;
  std::map<int, int> running_blocks_;
};

}  // namespace weft::test::emulator
