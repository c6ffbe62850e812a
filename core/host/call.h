#pragma once

#include <array>
#include <vector>

#include "base/element.h"
#include "schedule/steering.h"
#include "schedule/step.h"

namespace weft::host {

// The first five are numbered as in ncclRedOp_t.
enum class Operator : uint8_t { sum, product, max, min, average, premultiplied_sum };
inline constexpr std::array kOperatorNames{"ncclSum", "ncclProd", "ncclMax",
                                           "ncclMin", "ncclAvg",  "PreMulSum"};

// What few calls have: the ncclCollConfig_t of one, or the `acc` of an AllReduceWithBias.
struct CallExtras {
  schedule::Selection selection;
  int least_blocks = 1;
  int most_blocks = schedule::kMostBlocks;
  uint64_t profiler_tag = 0;
  const std::byte* bias = nullptr;  // Folded into the output at the end.
};

// A data call whose arguments have been checked.
struct Call {
  Call(schedule::Collective kind, const void* from, void* to, size_t elements, ncclDataType_t element_type,
       int root_or_peer)
      : collective(kind),
        input(static_cast<const std::byte*>(from)),
        output(static_cast<std::byte*>(to)),
        count(elements),
        type(element_type),
        root(root_or_peer) {}

  schedule::Collective collective;
  const std::byte* input;
  std::byte* output;
  size_t count;
  ncclDataType_t type;
  int root;  // For Send and Recv, the peer.
  Operator op = Operator::sum;
  Scalar scale{};                             // For a pre-multiplied sum.
  const void* late_scale = nullptr;           // Or where it will be when the call runs.
  std::vector<schedule::UnevenBlock> uneven;  // For AlltoAllv, in bytes.
  const CallExtras* extras = nullptr;

  size_t bytes() const { return count * kElementTypes[type].bytes; }
};

}  // namespace weft::host
