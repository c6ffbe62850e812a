#pragma once

#include <cstddef>

namespace weft::host {

inline constexpr size_t kCacheLine = 64;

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
