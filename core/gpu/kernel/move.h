// A step's data: the whole block copies or folds it, in one pass, to every place that wants it.
#pragma once

#include "gpu/kernel/access.h"
#include "gpu/kernel/fold.h"

namespace weft::gpu::kernel {

struct Move {
  uint32_t bytes;
  int operand_count;
  int result_count;
  bool folds;
  uint8_t type;
  Combine combine;
  uint32_t divisor;
  Location operands[kMostRanks];
  uint64_t scales[kMostRanks];
  Location results[kMostRanks + 1];  // Those without data are left out.
};

template <typename Access>
WEFT_DEVICE void store_results(const Move& move, Access& access, uint32_t at,
                               const Pack (&packs)[Access::kPacks]) {
  WEFT_KEEP_LOOP
  for (int i = 0; i < move.result_count; ++i) {
    const Location result = move.results[i];
    if (result.data != nullptr) access.store(result, at, packs);
  }
}

// Each operand is on its way while the one before it is folded.
template <typename Folding, typename Access>
WEFT_DEVICE void fold_operands(const Move& move, Folding folding, Access& access, uint32_t at,
                               Pack (&packs)[Access::kPacks]) {
  Pack next[Access::kPacks] = {};
  WEFT_KEEP_LOOP
  for (int i = 0; i < move.operand_count; ++i) {
    if (i + 1 < move.operand_count) access.load(move.operands[i + 1], at, next);
    folding.include(packs, move.combine, move.scales[i], i == 0);
    WEFT_UNROLL
    for (int k = 0; k < Access::kPacks; ++k) packs[k] = next[k];
  }
  folding.finish(move.divisor, packs);
}

WEFT_DEVICE void copy_bulk(const Move& move, uint32_t bytes) {
  using Access = BulkAccess<8>;
  const Access access{bytes};
  Pack packs[Access::kPacks] = {};
  WEFT_KEEP_LOOP
  for (uint32_t at = thread_index() * kPackBytes; at < bytes; at += Access::kTileBytes) {
    mark_bulk_loop();
    access.load(move.operands[0], at, packs);
    store_results(move, access, at, packs);
  }
}

template <typename Format>
WEFT_DEVICE void fold_bulk(const Move& move, const Format& format, uint32_t bytes) {
  // As many packs as leave room in the registers for their widened values.
  using Access = BulkAccess<sizeof(typename Format::Bits) == 1 ? 2 : 4>;
  const Access access{bytes};
  WEFT_KEEP_LOOP
  for (uint32_t at = thread_index() * kPackBytes; at < bytes; at += Access::kTileBytes) {
    mark_bulk_loop();
    Pack packs[Access::kPacks] = {};
    access.load(move.operands[0], at, packs);
    fold_operands(move, TileFold<Format, Access::kPacks>{format}, access, at, packs);
    store_results(move, access, at, packs);
  }
}

WEFT_DEVICE bool are_plain_and_aligned(const Location* locations, int count) {
  WEFT_KEEP_LOOP
  for (int i = 0; i < count; ++i) {
    if (locations[i].is_flagged() || reinterpret_cast<uintptr_t>(locations[i].data) % kPackBytes != 0)
      return false;
  }
  return true;
}

// From `first` on, a pack at a time. False if the rank was aborted or failed meanwhile.
WEFT_DEVICE bool move_packs(const Move& move, Rank* rank, uint32_t first) {
  GeneralAccess access(rank, move.bytes);
  WEFT_KEEP_LOOP
  for (uint32_t at = first + thread_index() * kPackBytes; at < move.bytes; at += GeneralAccess::kTileBytes) {
    Pack packs[1];
    access.load(move.operands[0], at, packs);
    if (move.folds) fold_operands(move, PackFold{move.type}, access, at, packs);
    store_results(move, access, at, packs);
  }
  return !access.gave_up();
}

// Does this thread's share. False if the rank was aborted or failed meanwhile.
WEFT_DEVICE bool carry_out(const Move& move, Rank* rank) {
  uint32_t bulk_bytes = 0;
  if (move.bytes > GeneralAccess::kTileBytes && are_plain_and_aligned(move.operands, move.operand_count) &&
      are_plain_and_aligned(move.results, move.result_count)) {
    bulk_bytes = move.bytes - move.bytes % kPackBytes;
    if (move.folds) {
      with_format(move.type, [&](auto format) { fold_bulk(move, format, bulk_bytes); });
    } else {
      copy_bulk(move, bulk_bytes);
    }
  }
  return move_packs(move, rank, bulk_bytes);
}

}  // namespace weft::gpu::kernel
