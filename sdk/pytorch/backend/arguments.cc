#include "arguments.h"

#include <ATen/MemoryOverlap.h>

namespace weft::pytorch {

std::ostream& operator<<(std::ostream& out, const Argument& argument) {
  out << argument.name;
  return argument.index < 0 ? out : out << '[' << argument.index << ']';
}

void expect_readable(const Argument& argument) {
  const at::Tensor& tensor = argument.tensor;
  TORCH_CHECK_VALUE(tensor.defined(), argument, " is missing");
  TORCH_CHECK_VALUE(tensor.is_cpu() || tensor.is_cuda(), argument, " is on device ", tensor.device(),
                    ", and Weft serves cpu and cuda");
  TORCH_CHECK_NOT_IMPLEMENTED(tensor.layout() == at::kStrided, argument, " has layout ", tensor.layout(),
                              ", and this call takes dense tensors");
  TORCH_CHECK_NOT_IMPLEMENTED(!tensor.is_quantized() && !tensor.is_nested(), argument,
                              " is quantized or nested, and Weft takes plain tensors");
  TORCH_CHECK_VALUE(tensor.numel() == 0 || (tensor.has_storage() && tensor.storage().nbytes() > 0), argument,
                    " has ", tensor.numel(), " elements, but no storage");
}

void expect_writable(const Argument& argument) {
  expect_readable(argument);
  TORCH_CHECK_VALUE(at::has_internal_overlap(argument.tensor) != at::MemOverlap::Yes, argument,
                    " is written to, but several of its elements share one address: clone() it");
}

void expect_same_device(const Argument& argument, const Argument& model) {
  TORCH_CHECK_VALUE(argument.tensor.device() == model.tensor.device(), argument, " is on device ",
                    argument.tensor.device(), ", but ", model, " is on ", model.tensor.device());
}

void expect_alike(const Argument& argument, const Argument& model) {
  expect_same_device(argument, model);
  TORCH_CHECK_TYPE(argument.tensor.scalar_type() == model.tensor.scalar_type(), argument, " has dtype ",
                   argument.tensor.scalar_type(), ", but ", model, " has ", model.tensor.scalar_type());
}

void expect_elements(const Argument& argument, const Argument& model, int times) {
  const int64_t each = model.tensor.numel();
  TORCH_CHECK_VALUE(argument.tensor.numel() == each * times, argument, " has a size of ",
                    argument.tensor.numel(), " elements, and needs ", each * times, ": the ", each, " of ",
                    model, times == 1 ? "" : c10::str(" for each of ", times, " ranks"));
}

void expect_one_for_each_rank(const ArgumentList& list, void (*expect)(const Argument&),
                              const Argument& model, Seat seat) {
  TORCH_CHECK_VALUE(std::ssize(list.tensors) == seat.size, list.name, " has ", list.tensors.size(),
                    " tensors, but the group's size is ", seat.size);
  for (int rank = 0; rank < seat.size; ++rank) {
    expect(list[rank]);
    expect_alike(list[rank], model);
  }
}

void expect_same_length(const ArgumentList& list, const ArgumentList& model) {
  TORCH_CHECK_VALUE(!model.tensors.empty(), model.name, " is empty");
  TORCH_CHECK_VALUE(list.tensors.size() == model.tensors.size(), list.name, " has ", list.tensors.size(),
                    " tensors, but ", model.name, " has ", model.tensors.size());
}

int checked_rank(const char* name, int64_t rank, Seat seat) {
  TORCH_CHECK_VALUE(rank >= 0 && rank < seat.size, name, " is ", rank, ", outside the group's ranks 0 to ",
                    seat.size - 1);
  return static_cast<int>(rank);
}

std::vector<size_t> checked_split(const char* name, const std::vector<int64_t>& sizes,
                                  const Argument& argument, Seat seat) {
  TORCH_CHECK_VALUE(argument.tensor.dim() > 0, argument, " has no dimension to split");
  const int64_t rows = argument.tensor.size(0);
  const int64_t row = rows == 0 ? 0 : argument.tensor.numel() / rows;
  std::vector<size_t> counts;
  if (sizes.empty()) {
    TORCH_CHECK_VALUE(rows % seat.size == 0, argument, " has size ", rows,
                      " in dimension 0, which does not divide among ", seat.size, " ranks: give ", name);
    counts.assign(seat.size, rows / seat.size * row);
    return counts;
  }
  TORCH_CHECK_VALUE(std::ssize(sizes) == seat.size, name, " has ", sizes.size(),
                    " entries, but the group's size is ", seat.size);
  int64_t total = 0;
  for (const int64_t size : sizes) {
    TORCH_CHECK_VALUE(size >= 0 && size <= rows, name, " holds ", size, ", but ", argument, " has size ",
                      rows, " in dimension 0");
    total += size;
    counts.push_back(size * row);
  }
  TORCH_CHECK_VALUE(total == rows, name, " adds up to ", total, ", but ", argument, " has size ", rows,
                    " in dimension 0");
  return counts;
}

}  // namespace weft::pytorch
