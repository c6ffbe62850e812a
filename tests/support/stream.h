// A stream of whichever device the ranks run on.
#pragma once

#include <nccl.h>

#include <cstdint>

#include "support/ranks.h"

namespace weft::test {

class Stream {
 public:
  explicit Stream(int device = current_device());
  Stream(const Stream&) = delete;
  ~Stream();  // Waits for its work.

  void* get() const { return stream_; }

  // Waits for the work so far, or gives ncclTimeout. A GPU's stream knows nothing of that work's errors.
  ncclResult_t wait(int64_t timeout_ms = -1) const;

  // The same, with the error of the member's calls on any device.
  ncclResult_t wait(const Member& member) const;

 private:
  int device_;
  void* stream_ = nullptr;
};

// Where the driver puts a call that is given no stream. On the host that is the null stream. A GPU's default
// stream would not do, since ranks that share it would wait for each other; each thread has its own.
void* usual_stream(const Member& member);

// The outcome of a call on that stream, which has returned `result`. On a GPU it waits for the kernel.
ncclResult_t finish(ncclResult_t result, const Member& member);

// Waits for the same, whatever has become of the communicator.
void drain(const Member& member);

}  // namespace weft::test
