#pragma once

#include <memory>

#include "communicator.h"

namespace weft::pytorch {

class Lanes;

// A call on CPU tensors, from its issue on.
class HostWork final : public c10d::Work {
 public:
  struct Place {
    std::shared_ptr<Communicator> comm;
    std::shared_ptr<Lanes> lanes;
    LaneId lane;
    uint64_t sequence;
  };

  HostWork(Call call, Place place, Timeout timeout);

  LaneId lane() const { return place_.lane; }
  const Tensors& outputs() const { return call_.outputs; }

  // In its turn. Returns the error, if there is one.
  std::exception_ptr run() noexcept;

  // Wakes those who wait, and runs the future's callbacks. Only the first end counts.
  void end(const std::exception_ptr& error = nullptr);

  // Waits as wait() does, but throws only an interrupt. Returns false if the time has passed.
  bool await(Timeout timeout);

  bool wait(Timeout timeout) override;
  bool isCompleted() override;
  Tensors result() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override;
  bool hasFutureResult() const { return true; }  // NOLINT(modernize-use-override): PyTorch 2.14 lacks it.
  int sourceRank() const override;
  uint64_t getSequencenumber() const override { return place_.sequence; }
  Timeout getTimeout() const override { return timeout_; }

 private:
  void fulfil(c10::ivalue::Future& future);
  void give_verdict(c10::ivalue::Future& future);

  Call call_;
  Place place_;
  Timeout timeout_;
  std::atomic<bool> is_ending_ = false;
  std::exception_ptr interrupt_;                    // Under mutex_, as are the next two.
  c10::intrusive_ptr<c10::ivalue::Future> future_;  // Made on request, as is the next.
  c10::intrusive_ptr<c10::ivalue::Future> verdict_;
};

// The tensors whose shapes the profiler shows for a call. Nothing unless a profiler runs.
std::optional<Tensors> profiled_tensors(const Call& call);

}  // namespace weft::pytorch
