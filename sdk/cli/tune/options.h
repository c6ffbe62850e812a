#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/options.h"

namespace weft::cli {

// With fewer, not even winning every round would be beyond chance.
inline constexpr int kLeastTuningRounds = 9;

// The flags of `weft tune`, as typed.
struct TuneOptions {
  std::vector<std::string> collectives;  // None stands for all that a tuner is asked about.
  BenchOptions sweep;                    // Its sizes, type, ranks and registration.
  std::optional<std::string> recording;
  std::string output = "nccl_tuner.conf";
  int rounds = 21;
};

}  // namespace weft::cli
