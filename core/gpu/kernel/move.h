// A step's data: the whole block copies or folds it, in one pass, to every place that wants it.
#pragma once

#include "gpu/kernel/access.h"
#include "gpu/kernel/formats.h"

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

struct Copy {
  static constexpr int kBulkPacks = 8;

  template <typename Access>
  static WEFT_DEVICE void run(const Move& move, Access& access, uint32_t at) {
    Pack packs[Access::kPacks];
    access.load(move.operands[0], at, packs);
    store_results(move, access, at, packs);
  }
};

// The elements of some packs, widened. Every index is a constant once unrolled, so they stay in registers.
template <typename Format, int kPacks>
class Values {
 public:
  WEFT_DEVICE Values(const Move& move, int operand, const Pack (&packs)[kPacks]) {
    WEFT_UNROLL
    for (int i = 0; i < kCount; ++i) values_[i] = Format::widen(element(packs[i / kInPack], i % kInPack));
    if (move.combine != Combine::scaled_sum) return;
    const auto scale = from_scalar<Value>(move.scales[operand]);
    WEFT_UNROLL
    for (Value& value : values_) value = combine<Combine::product>(value, scale);
  }

  // The operator is chosen here and not by a template, as a branch for all the packs costs next to nothing.
  WEFT_DEVICE void include(Combine how, const Values& next) {
    if (how == Combine::product) return include<Combine::product>(next);
    if (how == Combine::max) return include<Combine::max>(next);
    if (how == Combine::min) return include<Combine::min>(next);
    include<Combine::sum>(next);
  }

  WEFT_DEVICE void divide(uint32_t divisor) {
    // A byte cannot hold every divisor.
    using Divisor = std::conditional_t<sizeof(Value) == 1, int, Value>;
    WEFT_UNROLL
    for (Value& value : values_) value = static_cast<Value>(value / static_cast<Divisor>(divisor));
  }

  WEFT_DEVICE void narrow(Pack (&packs)[kPacks]) const {
    WEFT_UNROLL
    for (Pack& pack : packs) pack = {};
    WEFT_UNROLL
    for (int i = 0; i < kCount; ++i) insert(packs[i / kInPack], i % kInPack, Format::narrow(values_[i]));
  }

 private:
  using Bits = typename Format::Bits;
  using Value = typename Format::Value;
  static constexpr int kBytes = sizeof(Bits);
  static constexpr int kInPack = kPackBytes / kBytes;
  static constexpr int kCount = kPacks * kInPack;

  static WEFT_DEVICE Bits element(const Pack& pack, int i) {
    if constexpr (kBytes == 8) {
      return Bits{pack.words[2 * i + 1]} << 32 | pack.words[2 * i];
    } else {
      return static_cast<Bits>(pack.words[i * kBytes / 4] >> 8 * (i * kBytes % 4));
    }
  }

  static WEFT_DEVICE void insert(Pack& pack, int i, Bits bits) {
    pack.words[i * kBytes / 4] |= static_cast<uint32_t>(bits) << 8 * (i * kBytes % 4);
    if constexpr (kBytes == 8) pack.words[2 * i + 1] = static_cast<uint32_t>(bits >> 32);
  }

  template <Combine kCombine>
  WEFT_DEVICE void include(const Values& next) {
    WEFT_UNROLL
    for (int i = 0; i < kCount; ++i) values_[i] = combine<kCombine>(values_[i], next.values_[i]);
  }

  Value values_[kCount];
};

template <typename Format>
struct Fold {
  // As many as leave room in the registers for two operands' values.
  static constexpr int kBulkPacks = sizeof(typename Format::Bits) == 1 ? 2 : 4;

  template <typename Access>
  static WEFT_DEVICE void run(const Move& move, Access& access, uint32_t at) {
    using Accumulator = Values<Format, Access::kPacks>;
    // The first two operands are in flight together.
    Pack first[Access::kPacks];
    Pack packs[Access::kPacks];
    access.load(move.operands[0], at, first);
    access.load(move.operands[move.operand_count > 1 ? 1 : 0], at, packs);
    Accumulator values(move, 0, first);
    WEFT_KEEP_LOOP
    for (int i = 1; i < move.operand_count; ++i) {
      if (i > 1) access.load(move.operands[i], at, packs);
      values.include(move.combine, Accumulator(move, i, packs));
    }
    if (move.divisor != 1) values.divide(move.divisor);
    values.narrow(packs);
    store_results(move, access, at, packs);
  }
};

WEFT_DEVICE bool are_plain_and_aligned(const Location* locations, int count) {
  WEFT_KEEP_LOOP
  for (int i = 0; i < count; ++i) {
    if (locations[i].is_flagged() || reinterpret_cast<uintptr_t>(locations[i].data) % kPackBytes != 0)
      return false;
  }
  return true;
}

template <typename Method>
WEFT_DEVICE bool move_with(const Move& move, Rank* rank) {
  using Bulk = BulkAccess<Method::kBulkPacks>;
  uint32_t at = thread_index() * kPackBytes;
  const uint32_t whole_tiles = move.bytes - move.bytes % Bulk::kTileBytes;
  if (whole_tiles > 0 && are_plain_and_aligned(move.operands, move.operand_count) &&
      are_plain_and_aligned(move.results, move.result_count)) {
    Bulk bulk;
    WEFT_KEEP_LOOP
    for (; at < whole_tiles; at += Bulk::kTileBytes) Method::run(move, bulk, at);
  }
  GeneralAccess general(rank, move.bytes);
  WEFT_KEEP_LOOP
  for (; at < move.bytes; at += GeneralAccess::kTileBytes) Method::run(move, general, at);
  return !general.gave_up();
}

// Does this thread's share. False if the rank was aborted or failed meanwhile.
WEFT_DEVICE bool carry_out(const Move& move, Rank* rank) {
  if (!move.folds) return move_with<Copy>(move, rank);
  return with_format(move.type, [&](auto format) { return move_with<Fold<decltype(format)>>(move, rank); });
}

}  // namespace weft::gpu::kernel
