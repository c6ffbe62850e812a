// The reduction kernels. Every processor target gives the same bits.
//
// Integers wrap, and their division truncates toward zero. Floats keep subnormals and round to nearest even,
// given the thread's default floating-point mode. A NaN result has every bit set but the sign. Min and max
// put -0 below +0 and ignore a NaN operand. As in NCCL, fp8 results stop at the largest finite value,
// infinities too.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/element.h"

namespace weft::host {

enum class Combine : uint8_t { sum, product, max, min, scaled_sum };

enum class Store : uint8_t {
  cached,
  streamed,  // Past the caches where the output's alignment allows. The caller fences before it publishes.
};

// out[i] = (sources[0][i] op sources[1][i] op ...) / divisor, folded from the left in the accumulator type
// and rounded once. No pointer need be aligned. `out` may equal a source, and overlaps none otherwise.
struct Fold {
  std::span<const std::byte* const> sources;  // At least one.
  const Scalar* scales = nullptr;             // For scaled_sum: a factor for each source.
  std::byte* out = nullptr;
  size_t first = 0;  // The elements [first, first + count) of each source and of `out` take part.
  size_t count = 0;
  uint32_t divisor = 1;  // For sum only.
  Store store = Store::cached;
  std::byte* also = nullptr;  // A second output, like `out` but always cached.

  // As long as a source, and needed next. A kernel that is bound by arithmetic prefetches it meanwhile.
  const std::byte* upcoming = nullptr;
};

using FoldKernel = void (*)(const Fold&);

// The kernel for the best target that this processor has.
FoldKernel fold_kernel(ncclDataType_t type, Combine combine);

// That target's name, such as "AVX2".
const char* kernel_target();

// One element, at any alignment, as a factor.
Scalar scalar_from_element(ncclDataType_t type, const void* element);

// The factor 1 / n. Integer types take only n = 1.
Scalar reciprocal_scalar(ncclDataType_t type, uint32_t n);

}  // namespace weft::host
