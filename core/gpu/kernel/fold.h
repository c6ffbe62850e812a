// The arithmetic on a thread's packs. Every index is a constant once unrolled, so all stays in registers.
#pragma once

#include "gpu/kernel/formats.h"

namespace weft::gpu::kernel {

// Widened elements of any format.
template <int kWords>
struct Accumulator {
  uint32_t words[kWords] = {};

  template <typename Value>
  WEFT_DEVICE Value get(int i) const {
    if constexpr (sizeof(Value) == 8) {
      return from_scalar<Value>(uint64_t{words[2 * i + 1]} << 32 | words[2 * i]);
    } else {
      return from_scalar<Value>(words[i]);
    }
  }

  template <typename Value>
  WEFT_DEVICE void set(int i, Value value) {
    const uint64_t scalar = to_scalar(value);
    if constexpr (sizeof(Value) == 8) {
      words[2 * i] = static_cast<uint32_t>(scalar);
      words[2 * i + 1] = static_cast<uint32_t>(scalar >> 32);
    } else {
      words[i] = static_cast<uint32_t>(scalar);
    }
  }
};

// The operator is chosen by a branch and not by a template: one for all the packs costs next to nothing.
template <typename Format, int kPacks>
class Fold {
  using Bits = typename Format::Bits;
  using Value = typename Format::Value;
  static constexpr int kBytes = sizeof(Bits);
  static constexpr int kInPack = kPackBytes / kBytes;
  static constexpr int kCount = kPacks * kInPack;

 public:
  static constexpr int kWords = kBytes == 8 ? 2 * kCount : kCount;

  template <typename Into>
  static WEFT_DEVICE void include(const Format& format, Into& into, const Pack (&packs)[kPacks], Combine how,
                                  uint64_t scale, bool is_first) {
    Value values[kCount];
    WEFT_UNROLL
    for (int i = 0; i < kCount; ++i) values[i] = format.widen(element(packs[i / kInPack], i % kInPack));
    if (how == Combine::scaled_sum) {
      WEFT_UNROLL
      for (Value& value : values) value *= from_scalar<Value>(scale);
    }
    if (is_first) {
      combine(into, values, [](Value /*none*/, Value b) { return b; });
    } else if (how == Combine::sum || how == Combine::scaled_sum) {
      combine(into, values, [](Value a, Value b) { return a + b; });
    } else if (how == Combine::product) {
      combine(into, values, [](Value a, Value b) { return a * b; });
    } else {
      combine(into, values, [&](Value a, Value b) { return format.extreme(a, b, how == Combine::max); });
    }
  }

  template <typename From>
  static WEFT_DEVICE void finish(const Format& format, From& from, uint32_t divisor, Pack (&packs)[kPacks]) {
    if (divisor != 1) {
      WEFT_UNROLL
      for (int i = 0; i < kCount; ++i) from.set(i, format.divide(from.template get<Value>(i), divisor));
    }
    WEFT_UNROLL
    for (Pack& pack : packs) pack = {};
    WEFT_UNROLL
    for (int i = 0; i < kCount; ++i) {
      insert(packs[i / kInPack], i % kInPack, format.narrow(from.template get<Value>(i)));
    }
  }

 private:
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

  template <typename Into, typename Operator>
  static WEFT_DEVICE void combine(Into& into, const Value (&values)[kCount], Operator apply) {
    WEFT_UNROLL
    for (int i = 0; i < kCount; ++i)
      into.set(i, static_cast<Value>(apply(into.template get<Value>(i), values[i])));
  }
};

// One pack of a type that is known only at run time.
struct PackFold {
  WEFT_DEVICE void include(const Pack (&packs)[1], Combine how, uint64_t scale, bool is_first) {
    with_format(type, [&](auto format) {
      Fold<decltype(format), 1>::include(format, values, packs, how, scale, is_first);
    });
  }

  WEFT_DEVICE void finish(uint32_t divisor, Pack (&packs)[1]) {
    with_format(type,
                [&](auto format) { Fold<decltype(format), 1>::finish(format, values, divisor, packs); });
  }

  uint8_t type;
  Accumulator<kPackBytes> values;
};

// Several packs of one format.
template <typename Format, int kPacks>
struct TileFold {
  WEFT_DEVICE void include(const Pack (&packs)[kPacks], Combine how, uint64_t scale, bool is_first) {
    Fold<Format, kPacks>::include(format, values, packs, how, scale, is_first);
  }

  WEFT_DEVICE void finish(uint32_t divisor, Pack (&packs)[kPacks]) {
    Fold<Format, kPacks>::finish(format, values, divisor, packs);
  }

  Format format;
  Accumulator<Fold<Format, kPacks>::kWords> values;
};

}  // namespace weft::gpu::kernel
