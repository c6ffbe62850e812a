#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "schedule/step.h"

namespace weft::schedule {

// Which algorithms NCCL_ALGO allows for each of the five collectives that it governs.
class AlgorithmFilter {
 public:
  AlgorithmFilter() { masks_.fill(kAll); }

  // Reads NCCL's grammar, such as "Tree,Ring;AllGather:^PAT". Throws ncclInvalidUsage at an unknown word.
  explicit AlgorithmFilter(std::string_view text);

  bool allows(Collective collective, Algorithm algorithm) const {
    const auto index = static_cast<size_t>(collective);
    return index >= masks_.size() || (masks_[index] & bit(algorithm)) != 0;
  }

  // Whether the user has ruled out the schedules that fold at once.
  bool excludes_direct(Collective collective) const {
    return !allows(collective, Algorithm::one_shot) &&
           (collective == Collective::reduce_scatter || !allows(collective, Algorithm::two_shot));
  }

 private:
  static constexpr uint8_t kAll = 0xff;
  static constexpr uint8_t bit(Algorithm algorithm) { return 1U << static_cast<unsigned>(algorithm); }
  static uint8_t parse_list(std::string_view list);

  std::array<uint8_t, 5> masks_{};
};

}  // namespace weft::schedule
