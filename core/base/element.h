// Facts about the element types.
#pragma once

#include <nccl.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace weft {

struct ElementType {
  const char* name;
  uint8_t bytes;
  bool narrow_float;  // Accumulates in fp32.
};

inline constexpr std::array<ElementType, ncclNumTypes> kElementTypes{{
    {"ncclInt8", 1, false},
    {"ncclUint8", 1, false},
    {"ncclInt32", 4, false},
    {"ncclUint32", 4, false},
    {"ncclInt64", 8, false},
    {"ncclUint64", 8, false},
    {"ncclFloat16", 2, true},
    {"ncclFloat32", 4, false},
    {"ncclFloat64", 8, false},
    {"ncclBfloat16", 2, true},
    {"ncclFloat8e4m3", 1, true},
    {"ncclFloat8e5m2", 1, true},
}};

// A factor in the type that an element type accumulates in (float for the narrow floats, otherwise the type
// itself), held in the low bytes.
enum class Scalar : uint64_t {};

}  // namespace weft
