// A thread block: one host thread, with a fiber for each of the block's threads.
#pragma once

#include <cstdint>
#include <functional>

#include "gpu/emulator/address_space.h"

namespace weft::test::emulator {

// The reachable range that holds the bytes. It does not return if there is none.
using FindRange = std::function<Range(const void* first, size_t bytes)>;

// Runs `body` on every thread of the block. The kernel's intrinsics work inside it.
void run_threads(uint32_t block, const FindRange& find_range, const std::function<void()>& body);

// Called for each pack that the kernel loads or stores.
void note_access(const void* pack);

}  // namespace weft::test::emulator
