#pragma once

#include <algorithm>
#include <vector>

namespace weft::cli::report {

// The lower one of an even number, and 0 of none.
template <typename T>
T median(std::vector<T> values) {
  if (values.empty()) return {};
  const auto middle = values.begin() + (values.size() - 1) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace weft::cli::report
