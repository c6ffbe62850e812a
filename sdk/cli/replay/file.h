#pragma once

#include "replay/recording.h"

namespace weft::cli::recorded {

// Reads as much as can be used, and adds a warning if that is not all. Null if it holds no call.
std::unique_ptr<Process> read_file(const std::filesystem::path& path, std::vector<std::string>& warnings);

}  // namespace weft::cli::recorded
