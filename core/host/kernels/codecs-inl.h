// A codec carries a vector of elements, given as unsigned Bits, to the type that they accumulate in (`widen`)
// and back (`narrow`). Highway includes this file once for each target.
#if defined(WEFT_CODECS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_CODECS_INL_H
#undef WEFT_CODECS_INL_H
#else
#define WEFT_CODECS_INL_H
#endif

#include <bit>
#include <limits>

#include "host/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::host::HWY_NAMESPACE {

// The bits of a floating-point format. Magnitudes above kLastNumber are NaNs, and results stop at kLargest.
template <typename B, B last_number, B largest = last_number>
struct FloatFormat {
  using Bits = B;
  static constexpr Bits kMagnitude = std::numeric_limits<Bits>::max() >> 1;
  static constexpr Bits kSign = kMagnitude + 1;
  static constexpr Bits kNaN = kMagnitude;
  static constexpr Bits kLastNumber = last_number;
  static constexpr Bits kLargest = largest;

  static HWY_INLINE Vec<Bits> magnitude(Vec<Bits> bits) { return hn::And(bits, splat(kMagnitude)); }

  static HWY_INLINE auto is_nan(Vec<Bits> bits) {
    return hn::MaskFromVec(greater(magnitude(bits), splat(kLastNumber)));
  }

  // The result to store: `rounded`, unless it is too large or `unrounded` was a NaN.
  static HWY_INLINE Vec<Bits> finish(Vec<Bits> rounded, Vec<Bits> unrounded) {
    if constexpr (kLargest != kLastNumber) {
      rounded = hn::OrAnd(hn::Min(magnitude(rounded), splat(kLargest)), rounded, splat(kSign));
    }
    return hn::IfThenElse(is_nan(unrounded), splat(kNaN), rounded);
  }
};

// Rounds each lane to its upper half, to nearest even.
template <typename Wide, typename T>
HWY_INLINE Vec<T> rounded_upper_halves(const Widened<Wide, T>& wide) {
  constexpr T kHalf = T{1} << (8 * sizeof(T) - 1);
  const Vec<T> kept = upper_halves(wide);
  const Vec<T> dropped = hn::OrAnd(lower_halves(wide), kept, splat<T>(1));  // An odd tie is over a half.
  return hn::Sub(kept, greater(hn::Xor(dropped, splat(kHalf)), splat<T>(0)));
}

template <typename T>
struct Integer {
  using Bits = hwy::MakeUnsigned<T>;
  using Accumulator = T;
  static HWY_INLINE Widened<T, Bits> widen(Vec<Bits> bits) { return {as<T>(bits)}; }
  static HWY_INLINE Vec<Bits> narrow(const Widened<T, Bits>& wide) { return as<Bits>(wide.part[0]); }
};

template <typename T, typename B = hwy::MakeUnsigned<T>>
struct NativeFloat : FloatFormat<B, std::bit_cast<B>(std::numeric_limits<T>::infinity())> {
  using Accumulator = T;
  static HWY_INLINE Widened<T, B> widen(Vec<B> bits) { return {as<T>(bits)}; }
  static HWY_INLINE Vec<B> narrow(const Widened<T, B>& wide) {
    return as<B>(hn::IfThenElse(hn::IsNaN(wide.part[0]), as<T>(splat(NativeFloat::kNaN)), wide.part[0]));
  }
};

struct Bfloat16 : FloatFormat<uint16_t, 0x7f80> {
  using Accumulator = float;
  using Wide = Widened<float, Bits>;

  static HWY_INLINE Wide widen(Vec<Bits> bits) {
    const auto words = to_upper_halves<Bits>(bits);
    Wide wide;
    for (size_t i = 0; i < Wide::kParts; ++i) wide.part[i] = as<float>(words.part[i]);
    return wide;
  }

  static HWY_INLINE Vec<Bits> narrow(const Wide& wide) {
    Widened<uint32_t, Bits> words;
    for (size_t i = 0; i < Wide::kParts; ++i) words.part[i] = as<uint32_t>(wide.part[i]);
    return finish(rounded_upper_halves(words), upper_halves(words));
  }
};

struct Float16 : FloatFormat<uint16_t, 0x7c00> {
  using Accumulator = float;
  using Wide = Widened<float, Bits>;

  static HWY_INLINE Vec<Bits> narrow(const Wide& wide) {
    const Vec<Bits> bits = convert(wide);
    return finish(bits, bits);
  }

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
  using HalfBits = hn::Half<Tag<Bits>>;
  using HalfFloats = hn::Rebind<hwy::float16_t, Tag<float>>;

  static HWY_INLINE Wide widen(Vec<Bits> bits) {
    return {hn::PromoteTo(Tag<float>(), hn::BitCast(HalfFloats(), hn::LowerHalf(HalfBits(), bits))),
            hn::PromoteTo(Tag<float>(), hn::BitCast(HalfFloats(), hn::UpperHalf(HalfBits(), bits)))};
  }

  // Converting straight from memory saves taking a vector apart, which costs as much again.
  static HWY_INLINE Wide widen_from(const std::byte* from) {
    const hn::Half<Tag<uint8_t>> half;
    const auto* bytes = reinterpret_cast<const uint8_t*>(from);
    return {hn::PromoteTo(Tag<float>(), hn::BitCast(HalfFloats(), hn::LoadU(half, bytes))),
            hn::PromoteTo(Tag<float>(), hn::BitCast(HalfFloats(), hn::LoadU(half, bytes + hn::Lanes(half))))};
  }

  static HWY_INLINE Vec<Bits> convert(const Wide& wide) {
    return hn::Combine(Tag<Bits>(), hn::BitCast(HalfBits(), hn::DemoteTo(HalfFloats(), wide.part[1])),
                       hn::BitCast(HalfBits(), hn::DemoteTo(HalfFloats(), wide.part[0])));
  }
#else
  // Without the processor's help, Highway's conversions truncate and know no infinity.
  static constexpr uint32_t kFloatSign = 0x8000'0000;
  static constexpr uint32_t kExponentOne = 1 << 23;
  static constexpr uint32_t kBiasGap = (127 - 15) * kExponentOne;
  static constexpr float kLeastNormal = 0x1p-14F;

  static HWY_INLINE Wide widen(Vec<Bits> bits) {
    const auto words = to_upper_halves<Bits>(bits);
    Wide wide;
    for (size_t i = 0; i < Wide::kParts; ++i) {
      const auto fields = hn::ShiftRight<3>(hn::AndNot(splat(kFloatSign), words.part[i]));
      const auto special = hn::And(greater(fields, splat(31 * kExponentOne - 1)), splat(kBiasGap));
      const auto normal = as<float>(hn::Add(hn::Add(fields, splat(kBiasGap)), special));
      const auto subnormal = hn::Sub(hn::Add(normal, normal), splat(kLeastNormal));
      const auto value = hn::IfThenElse(hn::Lt(normal, splat(kLeastNormal)), subnormal, normal);
      wide.part[i] = hn::CopySignToAbs(value, as<float>(words.part[i]));
    }
    return wide;
  }

  static HWY_INLINE Vec<Bits> convert(const Wide& wide) {
    Widened<uint32_t, Bits> words;
    for (size_t i = 0; i < Wide::kParts; ++i) {
      const auto value = hn::Min(hn::Abs(wide.part[i]), splat(65536.0F));
      const auto binade =
          hn::And(as<uint32_t>(hn::Max(value, splat(kLeastNormal))), splat(255 * kExponentOne));
      // Adding 2^13 times the binade rounds the significand to 11 bits and leaves it in the lowest ones.
      const auto shifter = hn::Add(binade, splat(13 * kExponentOne));
      const auto significand = as<uint32_t>(hn::Add(value, as<float>(shifter)));
      const auto exponent = hn::ShiftLeft<3>(hn::Sub(binade, splat(kBiasGap + kExponentOne)));
      const auto nan = as<uint32_t>(hn::VecFromMask(Tag<float>(), hn::IsNaN(wide.part[i])));
      const auto fields = hn::Or(hn::Add(exponent, hn::ShiftLeft<16>(significand)), nan);
      words.part[i] = hn::OrAnd(fields, as<uint32_t>(wide.part[i]), splat(kFloatSign));
    }
    return upper_halves(words);
  }
#endif
};

// The fp8 formats go by way of fp16. E5M2 is its upper byte. E4M3 fits one bit lower, where it reads as 2^-8
// of its value, subnormals included. A sum comes out the same on that scale, so it need not be `to_scale`.
template <int mantissa_bits, bool to_scale = true>
struct Float8 : FloatFormat<uint8_t, mantissa_bits == 3 ? 0x7e : 0x7c, mantissa_bits == 3 ? 0x7e : 0x7b> {
  using Accumulator = float;
  using Wide = Widened<float, uint8_t>;
  using Halves = Widened<uint16_t, uint8_t>;
  static constexpr bool kE4M3 = mantissa_bits == 3;
  static constexpr float kScale = kE4M3 && to_scale ? 256 : 1;
  static constexpr size_t kGroup = Float16::Wide::kParts;

  static HWY_INLINE Wide widen(Vec<uint8_t> bits) {
    const Halves halves = to_upper_halves<uint8_t>(bits);
    Wide wide;
    for (size_t i = 0; i < Halves::kParts; ++i) {
      Vec<uint16_t> half = halves.part[i];
      if constexpr (kE4M3) {
        // The exponent's top bit is set only for the NaN, the one magnitude that carries into it.
        half = hn::AndNot(splat<uint16_t>(0x4000), as<uint16_t>(hn::ShiftRight<1>(as<int16_t>(half))));
        half = hn::OrAnd(half, hn::Add(half, splat<uint16_t>(0x80)), splat<uint16_t>(0x4000));
      }
      const Float16::Wide group = Float16::widen(half);
      for (size_t j = 0; j < kGroup; ++j) {
        wide.part[i * kGroup + j] = kScale != 1 ? hn::Mul(group.part[j], splat(kScale)) : group.part[j];
      }
    }
    return wide;
  }

  static HWY_INLINE Vec<uint8_t> narrow(const Wide& wide) {
    Halves halves;
    Halves magnitudes;
    for (size_t i = 0; i < Halves::kParts; ++i) {
      Float16::Wide group;
      for (size_t j = 0; j < kGroup; ++j) {
        const Vec<float> value = round_to_odd(wide.part[i * kGroup + j]);
        group.part[j] = kScale != 1 ? hn::Mul(value, splat(1 / kScale)) : value;
      }
      halves.part[i] = Float16::convert(group);
      constexpr uint16_t kLimit = Float8::kLargest << (10 - mantissa_bits);
      const auto limited = hn::Min(Float16::magnitude(halves.part[i]), splat(kLimit));
      magnitudes.part[i] = kE4M3 ? hn::Add(limited, limited) : limited;
    }
    const Vec<uint8_t> upper = upper_halves(halves);
    const Vec<uint8_t> result = hn::OrAnd(rounded_upper_halves(magnitudes), upper, splat(Float8::kSign));
    return hn::IfThenElse(Float8<2>::is_nan(upper), splat(Float8::kNaN), result);
  }

  // Keeps six significant bits, the last of them set if any was lost. That is two more than fp8 has, so the
  // rounding that follows gives what a single one would, and fp16 is exact for all that fp8 tells from zero.
  static HWY_INLINE Vec<float> round_to_odd(Vec<float> value) {
    const Vec<uint32_t> lost = splat<uint32_t>((1 << 18) - 1);
    const Vec<uint32_t> bits = as<uint32_t>(value);
    return as<float>(hn::AndNot(lost, hn::Or(bits, hn::Add(hn::And(bits, lost), lost))));
  }
};

// Floats as the signed integers that sort like them, so that -0 is below +0. A NaN becomes the integer that
// loses every comparison, which is itself the image of a NaN.
template <typename Format, bool nan_is_lowest>
struct Ordered {
  using Bits = typename Format::Bits;
  using Accumulator = hwy::MakeSigned<Bits>;
  using Wide = Widened<Accumulator, Bits>;

  static HWY_INLINE Wide widen(Vec<Bits> bits) {
    constexpr Bits kLoser = nan_is_lowest ? Format::kSign : Format::kMagnitude;
    return {as<Accumulator>(hn::IfThenElse(Format::is_nan(bits), splat(kLoser), mirror_negatives(bits)))};
  }

  static HWY_INLINE Vec<Bits> narrow(const Wide& wide) {
    const Vec<Bits> bits = mirror_negatives(as<Bits>(wide.part[0]));
    return Format::finish(bits, bits);
  }

  static HWY_INLINE Vec<Bits> mirror_negatives(Vec<Bits> bits) {
    return hn::Xor(bits, Format::magnitude(greater(splat<Bits>(0), bits)));
  }
};

}  // namespace weft::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
