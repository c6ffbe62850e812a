#pragma once

#include <cstdint>

#include "bench/plan.h"

namespace weft::cli {

// Carries out the plan as this process's ranks. Rank 0 reports. Returns the number of wrong elements.
uint64_t measure(const Plan& plan, int first_rank);

}  // namespace weft::cli
