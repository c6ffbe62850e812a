#pragma once

#include <string>
#include <vector>

#include "bench/options.h"

namespace weft::cli {

// `weft bench`: acts as one rank if a launcher started this process, and otherwise launches ranks that get
// the same `arguments`. Returns the exit status.
int bench(const BenchOptions& options, std::vector<std::string> arguments);

}  // namespace weft::cli
