#include "support/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace weft::test {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of a 64-bit word");

struct FloatLayout {
  explicit FloatLayout(const Element& element)
      : sign_bit(static_cast<int>(8 * element.bytes) - 1),
        fraction_bits(sign_bit - element.exponent_bits),
        least_exponent(2 - (1 << (element.exponent_bits - 1))) {}

  int sign_bit;
  int fraction_bits;
  int least_exponent;  // Of normal numbers; subnormal ones share it.
};

// The significand's leading 1 is added into the exponent field, which makes subnormals and a carry from
// rounding come out right with no case of their own.
uint64_t float_bits(const FloatLayout& layout, double value) {
  const int exponent = std::max(value == 0 ? INT_MIN : std::ilogb(value), layout.least_exponent);
  const double significand = std::nearbyint(std::ldexp(std::abs(value), layout.fraction_bits - exponent));
  return (static_cast<uint64_t>(std::signbit(value)) << layout.sign_bit) +
         (static_cast<uint64_t>(exponent - layout.least_exponent) << layout.fraction_bits) +
         static_cast<uint64_t>(significand);
}

double float_value(const FloatLayout& layout, uint64_t bits) {
  const uint64_t magnitude = bits & ~(uint64_t{1} << layout.sign_bit);
  const uint64_t above_least = std::max<uint64_t>(magnitude >> layout.fraction_bits, 1) - 1;
  const auto significand = static_cast<double>(magnitude - (above_least << layout.fraction_bits));
  const int exponent = static_cast<int>(above_least) + layout.least_exponent;
  return std::ldexp(magnitude == bits ? significand : -significand, exponent - layout.fraction_bits);
}

}  // namespace

void encode(ncclDataType_t type, double value, std::byte* element) {
  const Element& facts = kElements[type];
  const uint64_t bits = facts.is_float() ? float_bits(FloatLayout(facts), value)
                                         : static_cast<uint64_t>(static_cast<int64_t>(value));
  std::memcpy(element, &bits, facts.bytes);
}

double decode(ncclDataType_t type, const std::byte* element) {
  const Element& facts = kElements[type];
  uint64_t bits = 0;
  std::memcpy(&bits, element, facts.bytes);
  if (facts.is_float()) return float_value(FloatLayout(facts), bits);
  if (!facts.is_signed) return static_cast<double>(bits);
  const size_t unused = 64 - 8 * facts.bytes;
  return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
}

Bytes repeated(ncclDataType_t type, double value, size_t count) {
  const size_t width = kElements[type].bytes;
  Bytes elements(count * width);
  for (size_t i = 0; i < count; ++i) encode(type, value, &elements[i * width]);
  return elements;
}

}  // namespace weft::test
