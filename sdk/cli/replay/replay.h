#pragma once

#include <string>
#include <vector>

namespace weft::cli {

struct ReplayOptions {
  std::vector<std::string> paths;  // Recordings, or folders of them.
};

// `weft replay`: acts as one rank if a launcher started this process, and otherwise launches ranks that get
// the same `arguments`. Returns the exit status.
int replay(const ReplayOptions& options, std::vector<std::string> arguments);

}  // namespace weft::cli
