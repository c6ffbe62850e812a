// A call's record_param_comms event, from which PyTorch's profiler takes its metadata and Comms Id.
#pragma once

#include <ATen/record_function.h>
#include <c10/util/ThreadLocalDebugInfo.h>

#include <optional>
#include <string>

#include "communicator.h"

namespace weft::pytorch {

struct Identity {
  const c10d::Backend* backend;  // PyTorch gives it the group's name and description once it has been made.
  std::vector<int64_t> global_ranks;
  Seat seat;
};

// It lasts as long as the issue of the call, and costs one test when no profiler runs.
class ProfiledCall {
 public:
  ProfiledCall(const Identity& group, const Call& call, LaneId lane, uint64_t sequence, bool is_async) {
    if (at::hasCallbacks()) begin(group, call, lane, sequence, is_async);
  }

 private:
  void begin(const Identity& group, const Call& call, LaneId lane, uint64_t sequence, bool is_async);

  std::optional<c10::DebugInfoGuard> metadata_;
  std::optional<at::RecordFunction> event_;
};

}  // namespace weft::pytorch
