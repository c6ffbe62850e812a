#pragma once

#include <optional>
#include <string>

#include "gpu/device.h"

namespace weft::cli::tuning {

// Comment lines that say where, when and under which settings this process measures.
std::string describe_site(const std::optional<gpu::Device>& gpu, int machines, int ranks);

}  // namespace weft::cli::tuning
