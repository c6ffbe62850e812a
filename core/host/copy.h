// Copies that memcpy does not offer. No pointer need be aligned, and no two ranges overlap.
#pragma once

#include <cstddef>

#include "host/kernels/fold.h"

namespace weft::host {

// Streamed stores are visible to others only after finish_streaming.
void copy(std::byte* to, const std::byte* from, size_t bytes, Store store);

// Copies `slot` to `out` and `in` to `slot` in one pass, so that each line of the slot is fetched once.
void exchange(std::byte* out, std::byte* slot, const std::byte* in, size_t bytes, Store out_store);

void finish_streaming();

}  // namespace weft::host
