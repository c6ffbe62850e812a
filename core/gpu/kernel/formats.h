// The element types, with the numerics that host/kernels/fold.h states. A format widens an element's Bits to
// the Value that it accumulates in, and narrows the result once. Types that differ only in constants share a
// class, and so their code. Compile without contraction into FMA.
#pragma once

#include <bit>
#include <type_traits>

#include "gpu/kernel/intrinsics.h"
#include "gpu/wire.h"

namespace weft::gpu::kernel {

template <typename Bits>
inline constexpr Bits kNan = static_cast<Bits>(~Bits{0}) >> 1;
template <typename Bits>
inline constexpr Bits kSign = static_cast<Bits>(~kNan<Bits>);

template <typename T>
using BitsOf =
    std::conditional_t<sizeof(T) == 8, uint64_t, std::conditional_t<sizeof(T) == 4, uint32_t, uint8_t>>;

// A Scalar holds a Value in its low bytes.
template <typename Value>
WEFT_DEVICE Value from_scalar(uint64_t scalar) {
  return std::bit_cast<Value>(static_cast<BitsOf<Value>>(scalar));
}
template <typename Value>
WEFT_DEVICE uint64_t to_scalar(Value value) {
  return std::bit_cast<BitsOf<Value>>(value);
}

template <typename Unsigned>
struct Integer {
  using Bits = Unsigned;
  using Value = Unsigned;

  static WEFT_DEVICE Value widen(Bits bits) { return bits; }
  static WEFT_DEVICE Bits narrow(Value value) { return value; }

  WEFT_DEVICE Value extreme(Value a, Value b, bool greater) const {
    const auto order = static_cast<Value>(greater ? ~sign : sign);
    return (b ^ order) < (a ^ order) ? b : a;
  }

  WEFT_DEVICE Value divide(Value value, uint32_t divisor) const {
    const bool is_negative = (value & sign) != 0;
    const auto quotient = static_cast<Value>(static_cast<Value>(is_negative ? 0 - value : value) / divisor);
    return static_cast<Value>(is_negative ? 0 - quotient : quotient);
  }

  Bits sign;  // 0 for an unsigned type.
};

template <typename T>
struct FloatArithmetic {
  using Value = T;

  static WEFT_DEVICE bool is_nan(Value value) { return __builtin_isnan(value); }

  // The greater of two is the lesser of their negatives. Equal values differ at most in the sign of a zero.
  static WEFT_DEVICE Value extreme(Value a, Value b, bool greater) {
    const BitsOf<T> order = greater ? kSign<BitsOf<T>> : 0;
    const auto x = std::bit_cast<BitsOf<T>>(a) ^ order;
    const auto y = std::bit_cast<BitsOf<T>>(b) ^ order;
    const bool takes_b = is_nan(a) || std::bit_cast<T>(y) < std::bit_cast<T>(x);
    return std::bit_cast<T>((a == b ? x | y : takes_b ? y : x) ^ order);
  }

  static WEFT_DEVICE Value divide(Value value, uint32_t divisor) { return value / static_cast<T>(divisor); }
};

template <typename T>
struct NativeFloat : FloatArithmetic<T> {
  using Bits = BitsOf<T>;

  static WEFT_DEVICE T widen(Bits bits) { return std::bit_cast<T>(bits); }
  static WEFT_DEVICE Bits narrow(T value) {
    return FloatArithmetic<T>::is_nan(value) ? kNan<Bits> : std::bit_cast<Bits>(value);
  }
};

// Drops the low bits, rounding to nearest even.
WEFT_DEVICE uint32_t round_off(uint32_t bits, uint32_t dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

struct Bfloat16 : FloatArithmetic<float> {
  using Bits = uint16_t;

  static WEFT_DEVICE float widen(Bits bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
  static WEFT_DEVICE Bits narrow(float value) {
    return is_nan(value) ? kNan<Bits> : static_cast<Bits>(round_off(std::bit_cast<uint32_t>(value), 16));
  }
};

// A float with fewer exponent bits than fp32. Integer arithmetic gives the same encoding on every card,
// whichever fp8 its own instructions have.
template <typename Storage>
class SmallFloat : public FloatArithmetic<float> {
 public:
  using Bits = Storage;

  // Magnitudes are finite up to the code `largest_finite`, and results stop at `largest_result`.
  WEFT_DEVICE SmallFloat(uint32_t mantissa_bits, uint32_t largest_finite, uint32_t largest_result)
      : dropped_(23 - mantissa_bits),
        rebias_((128 - (1U << (kSignBit - mantissa_bits - 1))) << 23),
        largest_finite_(largest_finite),
        largest_result_(largest_result) {}

  WEFT_DEVICE float widen(Bits bits) const {
    const uint32_t code = bits & kNan<Bits>;
    // The product is exact, and normalizes a subnormal.
    const float finite = std::bit_cast<float>(code << dropped_) * std::bit_cast<float>(kOne + rebias_);
    // Past the finite codes, a mantissa of 0 is infinity and any other a NaN, as in fp32.
    const uint32_t magnitude =
        code <= largest_finite_ ? std::bit_cast<uint32_t>(finite) : code << dropped_ | 0xffU << 23;
    return std::bit_cast<float>(magnitude | uint32_t{bits} >> kSignBit << 31);
  }

  WEFT_DEVICE Bits narrow(float value) const {
    const uint32_t smallest_normal = rebias_ + (1U << 23);
    // Its last place is worth the smallest subnormal, so an addition to it does the rounding.
    const uint32_t anchor = smallest_normal + (dropped_ << 23);
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = bits & kNan<uint32_t>;
    const float anchored = std::bit_cast<float>(magnitude) + std::bit_cast<float>(anchor);
    const uint32_t code = magnitude < smallest_normal ? std::bit_cast<uint32_t>(anchored) - anchor
                                                      : round_off(magnitude - rebias_, dropped_);
    const uint32_t bounded = code < largest_result_ ? code : largest_result_;
    return is_nan(value) ? kNan<Bits> : static_cast<Bits>(bounded | bits >> 31 << kSignBit);
  }

 private:
  static constexpr uint32_t kSignBit = 8 * sizeof(Bits) - 1;
  static constexpr uint32_t kOne = 127U << 23;

  uint32_t dropped_;  // Of fp32's mantissa bits.
  uint32_t rebias_;   // fp32's bias less this one's, as an exponent.
  uint32_t largest_finite_;
  uint32_t largest_result_;
};

#if WEFT_ON_GPU
struct Float16 : FloatArithmetic<float> {
  using Bits = uint16_t;

  static WEFT_DEVICE float widen(Bits bits) { return from_half(bits); }
  static WEFT_DEVICE Bits narrow(float value) { return is_nan(value) ? kNan<Bits> : to_half(value); }
};
#else
struct Float16 : SmallFloat<uint16_t> {
  Float16() : SmallFloat(10, 0x7bff, 0x7c00) {}
};
#endif

// Numbered as ncclDataType_t.
enum class Type : uint8_t { i8, u8, i32, u32, i64, u64, f16, f32, f64, bf16, e4m3, e5m2 };

// Calls `visit` with the type's format.
template <typename Visit>
WEFT_DEVICE auto with_format(uint8_t number, Visit visit) {
  const auto type = static_cast<Type>(number);
  switch (type) {
    case Type::i8:
    case Type::u8:
      return visit(Integer<uint8_t>{type == Type::i8 ? kSign<uint8_t> : uint8_t{0}});
    case Type::i32:
    case Type::u32:
      return visit(Integer<uint32_t>{type == Type::i32 ? kSign<uint32_t> : 0});
    case Type::i64:
    case Type::u64:
      return visit(Integer<uint64_t>{type == Type::i64 ? kSign<uint64_t> : 0});
    case Type::f16:
      return visit(Float16());
    case Type::f32:
      return visit(NativeFloat<float>());
    case Type::f64:
      return visit(NativeFloat<double>());
    case Type::bf16:
      return visit(Bfloat16());
    default: {
      const uint32_t largest = type == Type::e4m3 ? 0x7e : 0x7b;
      return visit(SmallFloat<uint8_t>(type == Type::e4m3 ? 3 : 2, largest, largest));
    }
  }
}

WEFT_DEVICE uint32_t element_bytes_of(uint8_t type) {
  return with_format(type, [](auto format) -> uint32_t { return sizeof(typename decltype(format)::Bits); });
}

}  // namespace weft::gpu::kernel
