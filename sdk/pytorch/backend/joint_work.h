#pragma once

#include <algorithm>

#include "call.h"
#include "patience.h"

namespace weft::pytorch {

// The calls between startCoalescing and endCoalescing, as one.
class JointWork final : public c10d::Work {
 public:
  using Parts = std::vector<c10::intrusive_ptr<c10d::Work>>;

  JointWork(int rank, Parts parts) : Work(rank, c10d::OpType::COALESCED), parts_(std::move(parts)) {}

  bool wait(Timeout timeout) override {
    const auto began = std::chrono::steady_clock::now();
    for (const auto& part : parts_) {
      const auto waited = std::chrono::duration_cast<Timeout>(std::chrono::steady_clock::now() - began);
      part->wait(timeout == kNoTimeout ? timeout : std::max(timeout - waited, Timeout(1)));
    }
    return true;
  }

  bool isCompleted() override {
    return std::ranges::all_of(parts_, [](const auto& part) { return part->isCompleted(); });
  }

  bool isSuccess() const override {
    return std::ranges::all_of(parts_, [](const auto& part) { return part->isSuccess(); });
  }

  Tensors result() override {
    Tensors all;
    for (const auto& part : parts_) std::ranges::copy(part->result(), std::back_inserter(all));
    return all;
  }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    if (parts_.size() == 1) return parts_[0]->getFuture();
    c10::List<c10::intrusive_ptr<c10::ivalue::Future>> futures(
        c10::FutureType::create(c10::ListType::ofTensors()));
    for (const auto& part : parts_) futures.push_back(part->getFuture());
    const auto gather = [futures](c10::ivalue::Future& all) {
      all.value();  // Throws a part's error.
      Tensors tensors;
      for (const c10::intrusive_ptr<c10::ivalue::Future> future : futures) {
        future->wait();  // Orders the stream, for a part on a GPU.
        std::ranges::copy(future->value().toTensorVector(), std::back_inserter(tensors));
      }
      return c10::IValue(tensors);
    };
    return c10::collectAll(futures)->then(gather, c10::ListType::ofTensors());
  }

 private:
  Parts parts_;
};

}  // namespace weft::pytorch
