// The element types and operators, under nccl-tests' names.
#pragma once

#include <nccl.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/element.h"

namespace weft::cli {

// The first is the one that is printed. Unused places are null.
using Names = std::array<const char*, 3>;

struct Type {
  Names names;
  ncclDataType_t id;
  uint32_t exact_up_to;   // It holds every whole number up to this one.
  int fraction_bits = 0;  // 0 for integers.

  size_t bytes() const { return kElementTypes[id].bytes; }
};

inline constexpr std::array<Type, ncclNumTypes> kTypes{{
    {{"int8"}, ncclInt8, 127},
    {{"uint8"}, ncclUint8, 255},
    {{"int32"}, ncclInt32, 1 << 30},
    {{"uint32"}, ncclUint32, 1 << 30},
    {{"int64"}, ncclInt64, 1 << 30},
    {{"uint64"}, ncclUint64, 1 << 30},
    {{"half", "float16", "fp16"}, ncclFloat16, 1 << 11, 10},
    {{"float", "float32", "fp32"}, ncclFloat32, 1 << 24, 23},
    {{"double", "float64", "fp64"}, ncclFloat64, 1 << 30, 52},
    {{"bfloat16", "bf16"}, ncclBfloat16, 1 << 8, 7},
    {{"f8e4m3", "float8e4m3", "fp8e4m3"}, ncclFloat8e4m3, 1 << 4, 3},
    {{"f8e5m2", "float8e5m2", "fp8e5m2"}, ncclFloat8e5m2, 1 << 3, 2},
}};

struct Operator {
  Names names;
  ncclRedOp_t id;
};

// Stands for the operator that each communicator makes with ncclRedOpCreatePreMulSum.
inline constexpr ncclRedOp_t kPreMulSum = ncclNumOps;

inline constexpr std::array<Operator, 6> kOperators{{
    {{"sum"}, ncclSum},
    {{"prod"}, ncclProd},
    {{"max"}, ncclMax},
    {{"min"}, ncclMin},
    {{"avg"}, ncclAvg},
    {{"mulsum", "premulsum"}, kPreMulSum},
}};

}  // namespace weft::cli
