#pragma once

#include <array>
#include <vector>

#include "base/element.h"
#include "schedule/step.h"

namespace weft::host {

// The first five are numbered as in ncclRedOp_t.
enum class Operator : uint8_t { sum, product, max, min, average, premultiplied_sum };
inline constexpr std::array kOperatorNames{"ncclSum", "ncclProd", "ncclMax",
                                           "ncclMin", "ncclAvg",  "PreMulSum"};

// A data call whose arguments have been checked.
struct Call {
  schedule::Collective collective = schedule::Collective::barrier;
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  size_t count = 0;
  ncclDataType_t type = ncclUint8;
  int root = 0;  // For Send and Recv, the peer.
  Operator op = Operator::sum;
  Scalar scale{};                             // For a pre-multiplied sum.
  const void* late_scale = nullptr;           // Or where it will be when the call runs.
  std::vector<schedule::UnevenBlock> uneven;  // For AlltoAllv, in bytes.

  size_t bytes() const { return count * kElementTypes[type].bytes; }
};

}  // namespace weft::host
