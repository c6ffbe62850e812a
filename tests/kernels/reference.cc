#include "kernels/reference.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

namespace weft::host::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A float of at most 16 bits, as the list of its magnitudes in the order of their codes.
class NarrowFormat {
 public:
  NarrowFormat(int exponent_bits, int mantissa_bits, bool has_infinity, bool saturates)
      : sign_(uint64_t{1} << (exponent_bits + mantissa_bits)),
        has_infinity_(has_infinity),
        saturates_(saturates) {
    const int bias = (1 << (exponent_bits - 1)) - 1;
    const int steps = 1 << mantissa_bits;
    finite_ = sign_ - (has_infinity ? steps : 1);
    // One code too many: the value that would come next decides where overflow begins.
    for (int code = 0; code <= static_cast<int>(finite_); ++code) {
      const int exponent = code / steps;
      const double fraction = static_cast<double>(code % steps) / steps;
      values_.push_back(exponent == 0 ? std::ldexp(fraction, 1 - bias)
                                      : std::ldexp(1 + fraction, exponent - bias));
    }
  }

  double decode(uint64_t element) const {
    const uint64_t code = element % sign_;
    if (code >= finite_ + (has_infinity_ ? 1 : 0)) return std::numeric_limits<double>::quiet_NaN();
    return (element < sign_ ? 1 : -1) * (code == finite_ ? kInfinity : values_[code]);
  }

  uint64_t encode(double value) const {
    if (std::isnan(value)) return sign_ - 1;
    const double magnitude = std::abs(value);
    const uint64_t above = std::upper_bound(values_.begin(), values_.end() - 1, magnitude) - values_.begin();
    const uint64_t below = above - 1;
    const double middle = (values_[below] + values_[above]) / 2;
    uint64_t code = magnitude < middle || (magnitude == middle && below % 2 == 0) ? below : above;
    if (saturates_) code = std::min(code, finite_ - 1);
    return code + (std::signbit(value) ? sign_ : 0);
  }

 private:
  uint64_t sign_;
  bool has_infinity_;
  bool saturates_;
  uint64_t finite_;  // How many finite magnitudes there are.
  std::vector<double> values_;
};

const NarrowFormat& narrow_format(ncclDataType_t type) {
  static const NarrowFormat fp16(5, 10, true, false);
  static const NarrowFormat bf16(8, 7, true, false);
  static const NarrowFormat e4m3(4, 3, false, true);
  static const NarrowFormat e5m2(5, 2, true, true);
  return type == ncclFloat16 ? fp16 : type == ncclBfloat16 ? bf16 : type == ncclFloat8e4m3 ? e4m3 : e5m2;
}

template <typename T>
T pick(Combine combine, T a, T b) {
  if (std::isnan(a)) return b;
  if (std::isnan(b)) return a;
  const bool a_is_less = a < b || (a == b && std::signbit(a));
  return a_is_less == (combine == Combine::min) ? a : b;
}

template <typename T>
uint64_t fold_floats(ncclDataType_t type, Combine combine, std::span<const uint64_t> operands,
                     std::span<const uint64_t> scales, uint32_t divisor) {
  T result = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    auto operand = static_cast<T>(decode(type, operands[i]));
    if (combine == Combine::scaled_sum) operand *= static_cast<T>(decode(type, scales[i]));
    if (i == 0) {
      result = operand;
    } else if (combine == Combine::max || combine == Combine::min) {
      result = pick(combine, result, operand);
    } else {
      result = combine == Combine::product ? result * operand : result + operand;
    }
  }
  return encode(type, result / static_cast<T>(divisor));
}

template <typename T>
uint64_t fold_integers(Combine combine, std::span<const uint64_t> operands, std::span<const uint64_t> scales,
                       uint32_t divisor) {
  uint64_t result = 0;  // Wraps, and its low bits are those of any narrower type.
  for (size_t i = 0; i < operands.size(); ++i) {
    const uint64_t operand = operands[i] * (combine == Combine::scaled_sum ? scales[i] : 1);
    if (i == 0) {
      result = operand;
    } else if (combine == Combine::max || combine == Combine::min) {
      if ((static_cast<T>(operand) < static_cast<T>(result)) == (combine == Combine::min)) result = operand;
    } else {
      result = combine == Combine::product ? result * operand : result + operand;
    }
  }
  return static_cast<std::make_unsigned_t<T>>(static_cast<T>(result) / int64_t{divisor});
}

}  // namespace

bool is_float(ncclDataType_t type) {
  return type == ncclFloat32 || type == ncclFloat64 || kElementTypes[type].narrow_float;
}

double decode(ncclDataType_t type, uint64_t element) {
  if (type == ncclFloat64) return std::bit_cast<double>(element);
  if (type == ncclFloat32) return std::bit_cast<float>(static_cast<uint32_t>(element));
  return narrow_format(type).decode(element);
}

uint64_t encode(ncclDataType_t type, double value) {
  if (type == ncclFloat64) return std::isnan(value) ? INT64_MAX : std::bit_cast<uint64_t>(value);
  if (type == ncclFloat32)
    return std::isnan(value) ? INT32_MAX : std::bit_cast<uint32_t>(static_cast<float>(value));
  return narrow_format(type).encode(value);
}

uint64_t fold(ncclDataType_t type, Combine combine, std::span<const uint64_t> operands,
              std::span<const uint64_t> scales, uint32_t divisor) {
  switch (type) {
    case ncclInt8:
      return fold_integers<int8_t>(combine, operands, scales, divisor);
    case ncclUint8:
      return fold_integers<uint8_t>(combine, operands, scales, divisor);
    case ncclInt32:
      return fold_integers<int32_t>(combine, operands, scales, divisor);
    case ncclUint32:
      return fold_integers<uint32_t>(combine, operands, scales, divisor);
    case ncclInt64:
      return fold_integers<int64_t>(combine, operands, scales, divisor);
    case ncclUint64:
      return fold_integers<uint64_t>(combine, operands, scales, divisor);
    case ncclFloat64:
      return fold_floats<double>(type, combine, operands, scales, divisor);
    default:
      return fold_floats<float>(type, combine, operands, scales, divisor);
  }
}

}  // namespace weft::host::reference
