#pragma once

#include "check/net_trial.h"

namespace weft::cli::conformance {

// Reports latency and bandwidth, each the median of the rounds that fit in a twentieth of a second.
void measure_speed(NetTrial& net);

}  // namespace weft::cli::conformance
