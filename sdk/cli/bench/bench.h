#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/options.h"
#include "gpu/device.h"

namespace weft::cli {

// Any one of the GPUs that the library will use, or nothing if it will use the host.
std::optional<gpu::Device> choose_gpu();

// `weft bench`: acts as one rank if a launcher started this process, and otherwise launches ranks that get
// the same `arguments`. Returns the exit status.
int bench(const BenchOptions& options, std::vector<std::string> arguments);

}  // namespace weft::cli
