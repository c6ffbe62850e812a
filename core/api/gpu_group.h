// What is particular to a group's calls on GPUs.
#pragma once

#include <vector>

#include "api/group.h"
#include "gpu/batch.h"

namespace weft::api {

// Throws if there are calls on the host too.
bool has_gpu_calls(std::span<const Request> requests);

bool is_captured(const Request& request);

// Launches an issued batch. Where a non-blocking communicator would have to wait for a link, its own stream
// takes over the batch and the requests, unless one is for the caller's per-thread stream.
ncclResult_t launch_or_hand_over(gpu::Batch batch, std::vector<Request>& requests);

}  // namespace weft::api
