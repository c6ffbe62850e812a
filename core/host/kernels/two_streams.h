#pragma once

#include <cstddef>

#include "base/processor.h"

namespace weft::host {

// The processor looks too little ahead of stores by itself. `out` has `left` bytes to go.
[[gnu::always_inline]] inline void prefetch_ahead_of_stores(const std::byte* out, size_t left, size_t block) {
  constexpr size_t kDistance = 1024;
  if (kDistance < left) prefetch_to_write(out + kDistance, block);
}

// Visits each whole block of [at, end) and returns where they end. A long range is walked from its start and
// its middle by turns: the processor prefetches only so far along one stream, too little for another core's
// lines.
template <size_t kBlock, typename Visit>
[[gnu::always_inline]] inline size_t in_two_streams(size_t at, size_t end, Visit visit) {
  constexpr size_t kTurn = 256;
  static_assert(kTurn % kBlock == 0);
  constexpr size_t kShortest = 8192;
  const size_t bytes = (end - at) / kBlock * kBlock;
  // Not whole pages apart, or one stream's loads would be taken to depend on the other's stores.
  const size_t half = bytes >= kShortest ? (bytes / 2 / kTurn - 3) * kTurn : 0;
  // One loop for the turns and for the rest, so that `visit` is compiled once.
  for (size_t done = 0; done < bytes;) {
    const bool by_turns = done < 2 * half;
    const size_t from = at + (by_turns ? done / (2 * kTurn) * kTurn + done / kTurn % 2 * half : done);
    const size_t length = by_turns ? kTurn : bytes - done;
    for (size_t block = from; block < from + length; block += kBlock) visit(block);
    done += length;
  }
  return at + bytes;
}

}  // namespace weft::host
