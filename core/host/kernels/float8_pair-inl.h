// The sum of two fp8 vectors, worked out in their own byte lanes. It gives the bits that widening to fp32
// would, for a fraction of the work. Highway includes this file once for each target.
//
// Magnitudes are handled as codes: exponent and mantissa read as one signed number, with subnormals
// normalized into the exponents below 1. Tables turn both codes into small integers on a common scale, and
// their sum or difference back into a code.
#if defined(WEFT_FLOAT8_PAIR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_FLOAT8_PAIR_INL_H
#undef WEFT_FLOAT8_PAIR_INL_H
#else
#define WEFT_FLOAT8_PAIR_INL_H
#endif

#include "host/kernels/codecs-inl.h"
#include "host/kernels/float8_tables.h"
#include "host/kernels/loop-inl.h"

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
HWY_BEFORE_NAMESPACE();
namespace weft::host::HWY_NAMESPACE {

template <int mantissa_bits, bool to_scale>
struct PairSum<Float8<mantissa_bits, to_scale>> {
  using Bits = uint8_t;
  using State = Vec<Bits>;
  static constexpr size_t kUnroll = 2;
  static constexpr bool kIsBoundByArithmetic = true;

  static size_t source_count(const Fold& /*fold*/) { return 2; }

  static HWY_INLINE State start(auto input, const Fold& /*fold*/) { return load<Bits>(input); }

  static HWY_INLINE void include(State& state, auto input, const Fold& /*fold*/, size_t /*source*/) {
    state = as<Bits>(add(as<int8_t>(state), as<int8_t>(load<Bits>(input))));
  }

  static HWY_INLINE State finish(State state, const Fold& /*fold*/) { return state; }

 private:
  using Format = Float8<mantissa_bits>;
  using V = Vec<int8_t>;
  using Tables = Float8Tables<mantissa_bits>;
  static constexpr Tables kTables{};

  static HWY_INLINE V all(int value) { return splat(static_cast<int8_t>(value)); }

  // The entry that the low four bits name, or 0 for a negative index.
  static HWY_INLINE V look_up(const ByteTable& table, V index) {
    if constexpr (!HWY_ARCH_X86) index = hn::And(index, all(0x8f));
    return hn::TableLookupBytesOr0(hn::LoadDup128(Tag<int8_t>(), table.data()), index);
  }

  static HWY_INLINE V code_of(V magnitude) {
    return hn::Add(magnitude, look_up(kTables.normalize, hn::Min(magnitude, all(Tables::kBinade))));
  }

  static HWY_INLINE V magnitude_of(V code) {
    const V key = as<int8_t>(hn::AverageRound(as<uint8_t>(code), splat<uint8_t>(0)));
    return hn::Max(code, look_up(kTables.subnormal, key));
  }

  // The code of |larger + smaller|, where `opposed` is all ones if their signs differ.
  static HWY_INLINE V add_codes(V larger, V smaller, V opposed) {
    const V place = hn::OrAnd(hn::And(larger, all(Tables::kBinade - 1)), opposed, all(Tables::kBinade));
    const V origin = hn::Sub(larger, place);

    const V offset = hn::SaturatedSub(smaller, origin);
    V addend = look_up(kTables.addend[0], offset);
    for (size_t i = 1; i < kTables.addend.size(); ++i) {
      addend = hn::Max(addend, look_up(kTables.addend[i], hn::Add(offset, all(16 * i))));
    }
    const V total = hn::Add(look_up(kTables.augend, place), hn::Xor(addend, opposed));

    const V cell = hn::And(as<int8_t>(hn::ShiftRight<3>(as<uint16_t>(total))), all(15));
    const V rounded = hn::IfThenElse(hn::Gt(total, look_up(kTables.threshold, cell)),
                                     look_up(kTables.above, cell), look_up(kTables.below, cell));
    return hn::SaturatedAdd(origin, rounded);
  }

  static HWY_INLINE V add(V a, V b) {
    const V code_a = code_of(hn::And(a, all(Format::kMagnitude)));
    const V code_b = code_of(hn::And(b, all(Format::kMagnitude)));
    const V larger = hn::Max(code_a, code_b);
    const V difference = hn::Xor(a, b);
    V code = add_codes(larger, hn::Min(code_a, code_b), greater(all(0), difference));

    const auto cancels = hn::Eq(difference, all(Format::kSign));
    V last_number = all(Format::kLastNumber);
    if constexpr (Format::kLargest !=
                  Format::kLastNumber) {  // An infinity prevails, except over its opposite.
      code = hn::IfThenElse(hn::Gt(larger, all(Format::kLargest)), larger, code);
      last_number = hn::Add(last_number, hn::VecFromMask(Tag<int8_t>(), cancels));
    }
    const V magnitude = hn::Min(magnitude_of(code), all(Format::kLargest));
    const V sum = hn::OrAnd(magnitude, hn::IfThenElse(hn::Gt(code_a, code_b), a, b), all(Format::kSign));
    return hn::IfThenElse(hn::Gt(larger, last_number), all(Format::kNaN), hn::IfThenZeroElse(cancels, sum));
  }
};

}  // namespace weft::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
