#pragma once

#include <vector>

#include "report/costs.h"
#include "report/html.h"

namespace weft::cli::report {

// Bus bandwidth against size, with a line for each collective and number of ranks. Empty if no data moved.
Html draw_bandwidth(const std::vector<Cost>& costs);

}  // namespace weft::cli::report
