#pragma once

#include <cstdint>

#include "bench/plan.h"

namespace weft::cli {

// Carries out the plan as one of its ranks, of which rank 0 reports. Returns the number of wrong elements.
uint64_t measure(const Plan& plan, int rank);

}  // namespace weft::cli
