// ncclMemAlloc on a GPU.
#pragma once

#include "gpu/device.h"

namespace weft::gpu {

void* allocate_for_user(const Device& device, size_t bytes);

// Returns false unless the address is from there. Like the runtime's own call, it waits for the device.
bool release_for_user(void* address);

}  // namespace weft::gpu
