// The element types, written from their definitions so that the tests share no arithmetic with the library.
#pragma once

#include <nccl.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace weft::test {

using Bytes = std::vector<std::byte>;

struct Element {
  ncclDataType_t type;
  const char* name;
  size_t bytes;
  bool is_signed;
  int exponent_bits;    // 0 for integers.
  int64_t exact_up_to;  // The type, and a double, hold every whole number up to this one.

  bool is_float() const { return exponent_bits > 0; }
  bool is_narrow_float() const { return is_float() && bytes < sizeof(float); }
};

inline constexpr std::array<Element, ncclNumTypes> kElements{{
    {ncclInt8, "int8", 1, true, 0, INT8_MAX},
    {ncclUint8, "uint8", 1, false, 0, UINT8_MAX},
    {ncclInt32, "int32", 4, true, 0, INT32_MAX},
    {ncclUint32, "uint32", 4, false, 0, UINT32_MAX},
    {ncclInt64, "int64", 8, true, 0, int64_t{1} << 53},
    {ncclUint64, "uint64", 8, false, 0, int64_t{1} << 53},
    {ncclFloat16, "fp16", 2, true, 5, 1 << 11},
    {ncclFloat32, "fp32", 4, true, 8, 1 << 24},
    {ncclFloat64, "fp64", 8, true, 11, int64_t{1} << 53},
    {ncclBfloat16, "bf16", 2, true, 8, 1 << 8},
    {ncclFloat8e4m3, "e4m3", 1, true, 4, 1 << 4},
    {ncclFloat8e5m2, "e5m2", 1, true, 5, 1 << 3},
}};

// For finite values within the type's range. Floats round to nearest even, and integers toward zero.
void encode(ncclDataType_t type, double value, std::byte* element);

// Infinities and NaNs come out as numbers beyond the type's range.
double decode(ncclDataType_t type, const std::byte* element);

// `count` elements of one value.
Bytes repeated(ncclDataType_t type, double value, size_t count);

}  // namespace weft::test
