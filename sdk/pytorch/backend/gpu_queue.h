#pragma once

#include <c10/core/Event.h>
#include <c10/core/Stream.h>

#include <memory>
#include <mutex>

#include "communicator.h"

namespace weft::pytorch {

// Launches a group's calls on tensors of one GPU. It uses PyTorch's device-neutral streams and events, so the
// backend links no GPU runtime.
class GpuQueue {
 public:
  GpuQueue(c10::Device device, std::shared_ptr<Communicator> comm);

  c10::Device device() const { return device_; }
  Communicator& comm() const { return *comm_; }

  // The call runs after what the current stream holds: on that stream, or else on one beside it.
  c10::intrusive_ptr<c10d::Work> launch(const Call& call, bool beside, uint64_t sequence);

  // Gives a function that holds the host until all calls so far have ended.
  std::function<void()> drainer(const char* title, Timeout timeout);

 private:
  c10::Device device_;
  std::shared_ptr<Communicator> comm_;
  c10::Stream side_stream_;
  std::mutex mutex_;
  std::shared_ptr<const c10::Event> last_end_;
};

struct Transfer {
  at::Tensor tensor;
  int peer;
  bool is_send;
};

// As one launch, so that they may depend on each other.
Call transfer_together(const Kind& kind, std::vector<Transfer> transfers);

}  // namespace weft::pytorch
