// What the kernels should compute, one element at a time, from the definitions of the formats.
// An element is given by its bits.
#pragma once

#include <nccl.h>

#include <cstdint>
#include <span>

#include "host/kernels/fold.h"

namespace weft::host::reference {

bool is_float(ncclDataType_t type);

double decode(ncclDataType_t type, uint64_t element);

// The nearest element, and the even one of two. The fp8 types stop at their largest finite value.
uint64_t encode(ncclDataType_t type, double value);

// `scales` holds an element for each operand of a scaled sum.
uint64_t fold(ncclDataType_t type, Combine combine, std::span<const uint64_t> operands,
              std::span<const uint64_t> scales, uint32_t divisor);

}  // namespace weft::host::reference
