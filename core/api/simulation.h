// What ncclGroupSimulateEnd answers.
#pragma once

#include "api/group.h"

namespace weft::api {

void check_sim_info(const ncclSimInfo_t* info);

// By the cost model, for the schedules that the calls would get. It changes nothing.
double estimate_microseconds(std::span<const Request> requests, const OneSidedCalls& one_sided);

}  // namespace weft::api
