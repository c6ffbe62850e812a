#pragma once

#include <optional>
#include <torch/csrc/distributed/c10d/Types.hpp>

#include "arguments.h"

namespace weft::pytorch {

// One of PyTorch's operators on one of its types, in terms of Weft's. Each reduction is one of Weft's calls.
class Reducer {
 public:
  // Throws if the operator means nothing for the tensor's type.
  Reducer(const c10d::ReduceOp& op, const Argument& argument);

  void all_reduce(const Wire& wire, const at::Tensor& tensor) const;

  // Only the root's output is touched.
  void reduce(const Wire& wire, const at::Tensor& output, const at::Tensor& input, int root) const;

  void reduce_scatter(const Wire& wire, const at::Tensor& output, at::TensorList inputs) const;

 private:
  template <typename Send>
  void with_operator(const Wire& wire, ncclDataType_t type, Send send) const;

  bool is_bitwise() const;
  at::Tensor fold_bits(const Wire& wire, at::TensorList inputs) const;

  c10d::ReduceOp::RedOpType op_;
  at::ScalarType wire_type_;
  double factor_ = 1;
};

}  // namespace weft::pytorch
