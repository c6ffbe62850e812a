// The collectives that reduce. Each function checks the arguments and gives the call.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "call.h"

namespace weft::pytorch::calls {

Call all_reduce(const at::Tensor& tensor, const c10d::ReduceOp& op);
Call all_reduce_coalesced(const Tensors& tensors, const c10d::ReduceOp& op);
Call reduce(const at::Tensor& tensor, const c10d::ReduceOp& op, int64_t dst, Seat seat);

Call reduce_scatter(const at::Tensor& output, const Tensors& input_list, const c10d::ReduceOp& op, Seat seat);
Call reduce_scatter_single(const at::Tensor& output, const at::Tensor& input, const c10d::ReduceOp& op,
                           Seat seat);
Call reduce_scatter_single_coalesced(const Tensors& outputs, const Tensors& inputs, const c10d::ReduceOp& op,
                                     Seat seat);

}  // namespace weft::pytorch::calls
