#pragma once

#include <string>
#include <vector>

#include "tune/options.h"

namespace weft::cli {

// `weft tune`: acts as one rank if a launcher started this process, and otherwise launches ranks that get
// the same `arguments`. Returns the exit status.
int tune(const TuneOptions& options, std::vector<std::string> arguments);

}  // namespace weft::cli
