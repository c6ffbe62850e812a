// The element types, with the numerics that host/kernels/fold.h states. A format widens an element's Bits to
// the Value that it accumulates in, and narrows the result once. Compile without contraction into FMA.
#pragma once

#include <bit>
#include <type_traits>

#include "gpu/kernel/intrinsics.h"
#include "gpu/wire.h"

namespace weft::gpu::kernel {

template <typename T>
struct Integer {
  using Bits = std::make_unsigned_t<T>;
  using Value = T;

  static WEFT_DEVICE Value widen(Bits bits) { return static_cast<T>(bits); }
  static WEFT_DEVICE Bits narrow(Value value) { return static_cast<Bits>(value); }
};

template <typename T>
using BitsOf =
    std::conditional_t<sizeof(T) == 8, uint64_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint8_t>>;

template <typename T>
WEFT_DEVICE bool is_nan(T value) {
  return __builtin_isnan(value);
}

template <typename Bits>
inline constexpr Bits kNan = static_cast<Bits>(~Bits{0}) >> 1;

template <typename T>
struct NativeFloat {
  using Bits = BitsOf<T>;
  using Value = T;

  static WEFT_DEVICE Value widen(Bits bits) { return std::bit_cast<T>(bits); }
  static WEFT_DEVICE Bits narrow(Value value) {
    return is_nan(value) ? kNan<Bits> : std::bit_cast<Bits>(value);
  }
};

// Drops the low bits, rounding to nearest even.
WEFT_DEVICE uint32_t round_off(uint32_t bits, int dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

struct Bfloat16 {
  using Bits = uint16_t;
  using Value = float;

  static WEFT_DEVICE Value widen(Bits bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
  static WEFT_DEVICE Bits narrow(Value value) {
    return is_nan(value) ? kNan<Bits> : static_cast<Bits>(round_off(std::bit_cast<uint32_t>(value), 16));
  }
};

// A float with fewer exponent bits than fp32. Its magnitudes are finite up to the code kLargestFinite, and
// results stop at kLargestResult. Integer arithmetic gives the same encoding on every card, whichever fp8 its
// own instructions have.
template <typename Storage, int kMantissaBits, uint32_t kLargestFinite, uint32_t kLargestResult>
struct SmallFloat {
  using Bits = Storage;
  using Value = float;

  static constexpr int kSignBit = 8 * sizeof(Bits) - 1;
  static constexpr int kDropped = 23 - kMantissaBits;
  static constexpr uint32_t kBias = (1U << (kSignBit - kMantissaBits - 1)) - 1;
  static constexpr uint32_t kRebias = (127 - kBias) << 23;
  static constexpr uint32_t kOne = 127U << 23;

  static WEFT_DEVICE Value widen(Bits bits) {
    const uint32_t code = bits & kNan<Bits>;
    // The product is exact, and normalizes a subnormal.
    const float finite = std::bit_cast<float>(code << kDropped) * std::bit_cast<float>(kOne + kRebias);
    // Past the finite codes, a mantissa of 0 is infinity and any other a NaN, as in fp32.
    const uint32_t magnitude =
        code <= kLargestFinite ? std::bit_cast<uint32_t>(finite) : code << kDropped | 0xffU << 23;
    return std::bit_cast<float>(magnitude | uint32_t{bits} >> kSignBit << 31);
  }

  static WEFT_DEVICE Bits narrow(Value value) {
    constexpr uint32_t kSmallestNormal = kRebias + (1U << 23);
    // Its last place is worth the smallest subnormal, so an addition to it does the rounding.
    constexpr uint32_t kAnchor = kSmallestNormal + (uint32_t{kDropped} << 23);
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = bits & kNan<uint32_t>;
    const float anchored = std::bit_cast<float>(magnitude) + std::bit_cast<float>(kAnchor);
    const uint32_t code = magnitude < kSmallestNormal ? std::bit_cast<uint32_t>(anchored) - kAnchor
                                                      : round_off(magnitude - kRebias, kDropped);
    const uint32_t bounded = code < kLargestResult ? code : kLargestResult;
    return is_nan(value) ? kNan<Bits> : static_cast<Bits>(bounded | bits >> 31 << kSignBit);
  }
};

using Float8e4m3 = SmallFloat<uint8_t, 3, 0x7e, 0x7e>;
using Float8e5m2 = SmallFloat<uint8_t, 2, 0x7b, 0x7b>;

#if WEFT_ON_GPU
struct Float16 {
  using Bits = uint16_t;
  using Value = float;

  static WEFT_DEVICE Value widen(Bits bits) { return from_half(bits); }
  static WEFT_DEVICE Bits narrow(Value value) { return is_nan(value) ? kNan<Bits> : to_half(value); }
};
#else
using Float16 = SmallFloat<uint16_t, 10, 0x7bff, 0x7c00>;
#endif

// Calls `visit` with the format of an ncclDataType_t. The vendors' headers clash with nccl.h, hence numbers.
template <typename Visit>
WEFT_DEVICE auto with_format(uint8_t type, Visit visit) {
  switch (type) {
    case 0:
      return visit(Integer<int8_t>());
    case 1:
      return visit(Integer<uint8_t>());
    case 2:
      return visit(Integer<int32_t>());
    case 3:
      return visit(Integer<uint32_t>());
    case 4:
      return visit(Integer<int64_t>());
    case 5:
      return visit(Integer<uint64_t>());
    case 6:
      return visit(Float16());
    case 7:
      return visit(NativeFloat<float>());
    case 8:
      return visit(NativeFloat<double>());
    case 9:
      return visit(Bfloat16());
    case 10:
      return visit(Float8e4m3());
    default:
      return visit(Float8e5m2());
  }
}

// A Scalar holds a Value in its low bytes.
template <typename Value>
WEFT_DEVICE Value from_scalar(uint64_t scalar) {
  return std::bit_cast<Value>(static_cast<BitsOf<Value>>(scalar));
}
template <typename Value>
WEFT_DEVICE uint64_t to_scalar(Value value) {
  return std::bit_cast<BitsOf<Value>>(value);
}

template <Combine kCombine, typename Value>
WEFT_DEVICE Value combine(Value a, Value b) {
  constexpr bool kIsFloat = std::is_floating_point_v<Value>;
  if constexpr (kCombine == Combine::sum || kCombine == Combine::product) {
    using Wrapping = std::conditional_t<kIsFloat, Value, BitsOf<Value>>;
    const auto x = static_cast<Wrapping>(a);
    const auto y = static_cast<Wrapping>(b);
    return static_cast<Value>(kCombine == Combine::sum ? x + y : x * y);
  } else if constexpr (kIsFloat) {
    // Equal values differ at most in the sign of a zero.
    const auto x = std::bit_cast<BitsOf<Value>>(a);
    const auto y = std::bit_cast<BitsOf<Value>>(b);
    const auto tie = std::bit_cast<Value>(kCombine == Combine::max ? x & y : x | y);
    const bool takes_b = is_nan(a) || (kCombine == Combine::max ? b > a : b < a);
    return a == b ? tie : takes_b ? b : a;
  } else {
    return (kCombine == Combine::max ? b > a : b < a) ? b : a;
  }
}

}  // namespace weft::gpu::kernel
