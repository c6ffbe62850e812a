// The two ways in which a thread reads a step's operands and writes its results, a few packs at a time.
#pragma once

#include "gpu/kernel/fault.h"
#include "gpu/kernel/intrinsics.h"
#include "gpu/wire.h"

namespace weft::gpu::kernel {

inline constexpr uint32_t kLinesOfPack = sizeof(Pack) / sizeof(uint32_t);

// Plain bytes, or the lines of a cell.
struct Location {
  std::byte* data;
  uint32_t flag;
  Carriage carriage;  // Local memory counts as a slot.

  WEFT_DEVICE bool is_flagged() const { return carriage == Carriage::flagged; }
  WEFT_DEVICE Line* lines() const { return reinterpret_cast<Line*>(data); }
};

constexpr uint32_t packs_in(uint32_t bytes) { return (bytes + kPackBytes - 1) / kPackBytes; }

// Whole, aligned packs of plain memory, with several loads in flight. Neighbouring threads take neighbouring
// packs.
template <int kCount>
struct BulkAccess {
  static constexpr int kPacks = kCount;
  static constexpr uint32_t kStride = kThreads * kPackBytes;
  static constexpr uint32_t kTileBytes = kPacks * kStride;

  WEFT_DEVICE void load(const Location& from, uint32_t at, Pack (&packs)[kPacks]) const {
    const std::byte* const first = from.data + at;
    WEFT_UNROLL
    for (int i = 0; i < kPacks; ++i) {
      if (i == 0 || at + i * kStride < bytes) packs[i] = load_pack(first + i * kStride);
    }
  }

  WEFT_DEVICE void store(const Location& to, uint32_t at, const Pack (&packs)[kPacks]) const {
    std::byte* const first = to.data + at;
    WEFT_UNROLL
    for (int i = 0; i < kPacks; ++i) {
      if (i == 0 || at + i * kStride < bytes) store_pack(first + i * kStride, packs[i]);
    }
  }

  uint32_t bytes;
};

// Up to 8 bytes at any address, as the low bytes of a number.
WEFT_DEVICE uint64_t load_bytes(const std::byte* from, uint32_t bytes) {
  uint64_t value = 0;
  WEFT_UNROLL
  for (uint32_t i = 0; i < sizeof value; ++i) {
    if (i < bytes) value |= uint64_t{static_cast<uint8_t>(from[i])} << 8 * i;
  }
  return value;
}

// One pack of any location: flagged, misaligned, or cut short by the end of the step.
class GeneralAccess {
 public:
  static constexpr int kPacks = 1;
  static constexpr uint32_t kTileBytes = kThreads * kPackBytes;

  WEFT_DEVICE GeneralAccess(Rank* rank, uint32_t bytes) : rank_(rank), bytes_(bytes) {}

  // Whether a wait for a flag was cut short, so that what was loaded is of no use.
  WEFT_DEVICE bool gave_up() const { return gave_up_; }

  WEFT_DEVICE void load(const Location& from, uint32_t at, Pack (&packs)[1]) {
    if (from.is_flagged()) return load_lines(from, at, packs[0]);
    const std::byte* const data = from.data + at;
    if (is_whole(data, at)) {
      packs[0] = load_pack(data);
      return;
    }
    WEFT_UNROLL
    for (uint32_t i = 0; i < kLinesOfPack; ++i) packs[0].words[i] = load_word(data + 4 * i, left(at + 4 * i));
  }

  WEFT_DEVICE void store(const Location& to, uint32_t at, const Pack (&packs)[1]) const {
    if (to.is_flagged()) return store_lines(to, at, packs[0]);
    std::byte* const data = to.data + at;
    if (is_whole(data, at)) return store_pack(data, packs[0]);
    WEFT_UNROLL
    for (uint32_t i = 0; i < kLinesOfPack; ++i) store_word(data + 4 * i, left(at + 4 * i), packs[0].words[i]);
  }

 private:
  WEFT_DEVICE uint32_t left(uint32_t at) const { return at < bytes_ ? bytes_ - at : 0; }

  WEFT_DEVICE bool is_whole(const std::byte* data, uint32_t at) const {
    return left(at) >= kPackBytes && reinterpret_cast<uintptr_t>(data) % kPackBytes == 0;
  }

  static WEFT_DEVICE bool is_word(const std::byte* data, uint32_t bytes) {
    return bytes >= 4 && reinterpret_cast<uintptr_t>(data) % 4 == 0;
  }

  static WEFT_DEVICE uint32_t load_word(const std::byte* from, uint32_t bytes) {
    if (is_word(from, bytes)) return *reinterpret_cast<const uint32_t*>(from);
    return static_cast<uint32_t>(load_bytes(from, bytes < 4 ? bytes : 4));
  }

  static WEFT_DEVICE void store_word(std::byte* to, uint32_t bytes, uint32_t word) {
    if (is_word(to, bytes)) {
      *reinterpret_cast<uint32_t*>(to) = word;
      return;
    }
    WEFT_UNROLL
    for (uint32_t i = 0; i < 4; ++i) {
      if (i < bytes) to[i] = static_cast<std::byte>(word >> 8 * i);
    }
  }

  // Neighbouring threads take neighbouring lines, so that their accesses merge.
  WEFT_DEVICE Line* line_of(const Location& cell, uint32_t at, uint32_t word) const {
    return cell.lines() + word * packs_in(bytes_) + at / kPackBytes;
  }

  WEFT_DEVICE void store_lines(const Location& to, uint32_t at, const Pack& pack) const {
    WEFT_UNROLL
    for (uint32_t i = 0; i < kLinesOfPack; ++i)
      store_relaxed(line_of(to, at, i), make_line(pack.words[i], to.flag));
  }

  // The header has come, so the lines are on their way, and this wait holds up no other strand for long.
  WEFT_DEVICE void load_lines(const Location& from, uint32_t at, Pack& pack) {
    for (uint32_t polls = 1;; ++polls) {
      uint32_t difference = 0;
      WEFT_UNROLL
      for (uint32_t i = 0; i < kLinesOfPack; ++i) {
        const Line line = load_relaxed(line_of(from, at, i));
        pack.words[i] = data_in(line);
        difference |= flag_in(line) ^ from.flag;
      }
      if (difference == 0 || gave_up_) return;
      if (polls % kPollsBetweenChecks == 0) gave_up_ = is_aborted(*rank_) || has_failed(*rank_);
      pause();
    }
  }

  Rank* rank_;
  uint32_t bytes_;
  bool gave_up_ = false;
};

}  // namespace weft::gpu::kernel
