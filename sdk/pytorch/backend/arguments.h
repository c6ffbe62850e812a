// Checks of a call's arguments. Errors use the names that torch.distributed gives them.
#pragma once

#include <ostream>

#include "call.h"

namespace weft::pytorch {

struct Argument {
  const char* name;
  const at::Tensor& tensor;
  int64_t index = -1;  // In a list.
};

std::ostream& operator<<(std::ostream& out, const Argument& argument);

struct ArgumentList {
  const char* name;
  const Tensors& tensors;

  Argument operator[](size_t index) const { return {name, tensors[index], static_cast<int64_t>(index)}; }
};

// c10d's lists once held a tensor for each of a process's GPUs.
template <typename T>
const T& only(const char* name, const std::vector<T>& list) {
  TORCH_CHECK_VALUE(!list.empty(), name, " is missing");
  TORCH_CHECK_NOT_IMPLEMENTED(list.size() == 1, "Weft takes one ", name, " in a call, not ", list.size());
  return list.front();
}

void expect_readable(const Argument& argument);
void expect_writable(const Argument& argument);

void expect_same_device(const Argument& argument, const Argument& model);

// In type and device.
void expect_alike(const Argument& argument, const Argument& model);

void expect_elements(const Argument& argument, const Argument& model, int times = 1);

// Each passes `expect`, and is like the model.
void expect_one_for_each_rank(const ArgumentList& list, void (*expect)(const Argument&),
                              const Argument& model, Seat seat);

void expect_same_length(const ArgumentList& list, const ArgumentList& model);

int checked_rank(const char* name, int64_t rank, Seat seat);

// The elements for each rank, from the sizes along the first dimension. No sizes mean equal ones.
std::vector<size_t> checked_split(const char* name, const std::vector<int64_t>& sizes,
                                  const Argument& argument, Seat seat);

}  // namespace weft::pytorch
