// A rank's buffers, on the host or on a GPU, and the way in which calls on them are run.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "bench/plan.h"
#include "gpu/device.h"

namespace weft::cli {

class Workspace {
 public:
  using Bytes = std::span<std::byte>;
  using Visit = std::function<void(Bytes part, size_t offset)>;

  struct Needs {
    std::optional<gpu::Device> gpu;  // Any one of the machine's, which its ranks take in turn.
    int local_rank = 0;
    size_t buffer_bytes = 0;
    bool registered = false;
  };

  explicit Workspace(const Needs& needs);
  Workspace(const Plan& plan, int rank);

  // Makes its GPU the calling thread's.
  void enter() const;

  // Page-aligned on the host, and touched so that no timed call meets a page fault.
  std::byte* input() const { return static_cast<std::byte*>(input_.get()); }
  std::byte* output() const { return static_cast<std::byte*>(output_.get()); }

  // Room for the few numbers that ranks exchange about their measurements.
  static constexpr size_t kNotesBytes = 16;
  std::byte* notes() const { return static_cast<std::byte*>(notes_.get()); }

  // Let the host write or read a place in those buffers, in parts of whole elements.
  void write(Bytes place, const Visit& fill) const;
  void read(Bytes place, const Visit& inspect) const;

  // Null on the host, where a call has ended when it returns.
  void* stream() const { return stream_.get(); }
  void wait() const;

  // Captures what `calls` enqueue. The result enqueues it again.
  std::function<void()> capture(const std::function<void()>& calls) const;

  // The best time of a GPU's own copy from the input to the output.
  double microseconds_to_copy(int iterations) const;

 private:
  std::shared_ptr<void> allocate(size_t bytes, bool registered) const;

  size_t buffer_bytes_;
  std::optional<gpu::Device> gpu_;
  std::shared_ptr<void> stream_;
  std::shared_ptr<void> input_, output_, notes_;
};

}  // namespace weft::cli
