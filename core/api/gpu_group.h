// What is particular to a group's calls on GPUs.
#pragma once

#include <vector>

#include "api/group.h"
#include "gpu/batch.h"

namespace weft::api {

// Throws if there are calls on the host too.
bool has_gpu_calls(std::span<const Request> requests, std::span<const Venue> one_sided);

// Throws if it is a host stream.
gpu::Stream checked_gpu_stream(const gpu::Device& device, void* stream);

// A group's one-sided calls, as a job for each rank. They are all handed over before the group's kernel and
// awaited after it, so that everything advances together.
class OneSidedLaunch {
 public:
  // Takes the transfers. The venues must outlive it.
  explicit OneSidedLaunch(OneSidedCalls& calls);

  bool is_empty() const { return ranks_.empty(); }
  bool must_queue() const;
  void launch_around(gpu::Batch& batch) const;

 private:
  struct Rank {
    comm::Communicator* comm;
    std::vector<gpu::Stream> streams;
    gpu::Handoffs::Job job;
  };

  std::vector<Rank> ranks_;
};

bool is_captured(const Request& request);

// Launches an issued batch. Where a non-blocking communicator would have to wait for a link, its own stream
// takes over the batch and the requests, unless one is for the caller's per-thread stream or is one-sided.
ncclResult_t launch_or_hand_over(gpu::Batch batch, std::vector<Request>& requests,
                                 const OneSidedLaunch& one_sided);

}  // namespace weft::api
