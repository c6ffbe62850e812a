// What ranks run on, and the few things that a program does with a GPU beside calling Weft.
#pragma once

#include <cstddef>
#include <memory>

#include "gpu/module.h"

namespace weft::test {

enum class Device { host, emulated, hip, cuda };

// What TEST_DEVICE names, or else the host. In a rank it is the job's.
Device device_in_use();
inline bool on_gpu() { return device_in_use() != Device::host; }

// For a rank's process, before it enters Weft.
void use_device(Device device);

// The GPU's runtime. If there is no GPU, the rank fails and ends.
const gpu::Module& runtime();
void expect_done(gpu::Result result, const char* file = __builtin_FILE(), int line = __builtin_LINE());

// The numbers of devices are -1 on the host. Ranks take the devices in turn.
int device_of_rank(int rank);
int current_device();
void set_device(int device);

// Freeing waits for every kernel on the device, and one may be waiting for this thread's next call. So memory
// is used again instead.
std::shared_ptr<std::byte> borrow_gpu_memory(int device, gpu::Memory kind, size_t bytes);
void free_spare_gpu_memory();  // Once no kernel runs.

// What the emulator has handed out and not got back. Other devices do not tell.
size_t gpu_objects();

}  // namespace weft::test
