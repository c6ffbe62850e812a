// The collectives that only move data. Each function checks the arguments and gives the call.
#pragma once

#include "call.h"

namespace weft::pytorch::calls {

Call barrier();
Call broadcast(const at::Tensor& tensor, int64_t src, Seat seat);

Call all_gather(const Tensors& tensor_list, const at::Tensor& tensor, Seat seat);
Call all_gather_single(const at::Tensor& output, const at::Tensor& input, Seat seat);
Call all_gather_single_coalesced(const Tensors& outputs, const Tensors& inputs, Seat seat);
Call all_gather_coalesced(const std::vector<Tensors>& output_lists, const Tensors& inputs, Seat seat);

// Only the root's lists, and its gather_tensor, are looked at.
Call gather(const std::vector<Tensors>& gather_lists, const at::Tensor& tensor, int64_t dst, Seat seat);
Call gather_single(const at::Tensor& gather_tensor, const at::Tensor& tensor, int64_t dst, Seat seat);
Call scatter(const at::Tensor& tensor, const std::vector<Tensors>& scatter_lists, int64_t src, Seat seat);

Call all_to_all(const Tensors& outputs, const Tensors& inputs, Seat seat);
Call all_to_all_single(const at::Tensor& output, const at::Tensor& input,
                       const std::vector<int64_t>& output_split_sizes,
                       const std::vector<int64_t>& input_split_sizes, Seat seat);

}  // namespace weft::pytorch::calls

namespace weft::pytorch {

// Each is one of Weft's calls. In the first, each rank gets `outputs` filled with all ranks' `inputs`. In the
// second, `outputs` has a tensor of any size for each rank.
void gather_from_all(const Wire& wire, at::TensorList outputs, at::TensorList inputs);
void gather_unevenly_from_all(const Wire& wire, at::TensorList outputs, const at::Tensor& input);

bool are_equal_in_size(at::TensorList tensors);

// For the profiler.
std::vector<int64_t> elements_of_each(at::TensorList tensors);

}  // namespace weft::pytorch
