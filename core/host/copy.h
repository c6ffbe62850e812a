// Copies that memcpy does not offer. No pointer need be aligned, and no two ranges overlap.
#pragma once

#include <cstddef>
#include <cstring>

#include "host/kernels/fold.h"

namespace weft::host {

void copy_in_vectors(std::byte* to, const std::byte* from, size_t bytes, Store store);

// Streamed stores are visible to others only after finish_streaming.

inline void copy(std::byte* to, const std::byte* from, size_t bytes, Store store = Store::cached) {
  // Above this, memcpy turns to string instructions, which are slow on lines from another core.
  constexpr size_t kLongestMemcpy = 2048;
  if (bytes > kLongestMemcpy || store == Store::streamed) return copy_in_vectors(to, from, bytes, store);
  std::memmove(to, from, bytes);  // Not memcpy, which GCC would expand to one of them, knowing the bound.
}

// Copies `slot` to `out` and `in` to `slot` in one pass, so that each line of the slot is fetched once.
void exchange(std::byte* out, std::byte* slot, const std::byte* in, size_t bytes, Store out_store);

void finish_streaming();

}  // namespace weft::host
