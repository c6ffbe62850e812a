// ncclMemAlloc: memory that peers on the same machine can map.
#pragma once

#include <memory>

#include "base/memory.h"

namespace weft::link {

struct Allocation {
  Fd shareable;  // Empty if the memory is private.
  Mapping memory;
};

void* allocate(size_t bytes);

// Throws ncclInvalidArgument unless allocate returned this address. A registration keeps the memory until it
// ends.
void deallocate(void* address);

// The shareable allocation that holds all of the range, or null.
std::shared_ptr<const Allocation> find_shareable(const std::byte* first, size_t bytes);

}  // namespace weft::link
