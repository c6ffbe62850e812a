// One of PyTorch's calls, checked and ready to run on any thread or stream.
#pragma once

#include <ATen/core/Tensor.h>
#include <weft.h>

#include <functional>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

namespace weft::pytorch {

using Tensors = std::vector<at::Tensor>;

struct Seat {
  int rank;
  int size;
};

// Where a call runs. On the host the stream is null, so each of Weft's functions is complete on return.
struct Wire : Seat {
  ncclComm_t comm;
  void* stream;
};

// Throws Weft's text.
void check(ncclResult_t result);

struct Kind {
  const char* title;       // Of the profiler's event, and of errors.
  const char* collective;  // As trace analyzers know it from PyTorch's NCCL backend.
  c10d::OpType type;
};

struct Call {
  const Kind* kind;
  Tensors inputs;
  Tensors outputs;
  std::function<void(const Wire&, const Call&)> body;
  size_t weft_calls = 1;  // How many places it takes in the communicator's order.
  std::vector<int64_t> input_splits;
  std::vector<int64_t> output_splits;

  // Undefined for a barrier.
  const at::Tensor& sample() const {
    static const at::Tensor none;
    if (!inputs.empty()) return inputs.front();
    return outputs.empty() ? none : outputs.front();
  }
};

}  // namespace weft::pytorch
