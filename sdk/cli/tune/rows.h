// Turning what was measured at some sizes into rows of NCCL's tuner table.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tune/choice.h"

namespace weft::cli::tuning {

struct Finding {
  std::string collective;  // As the API names it.
  size_t bytes;
  Choice untuned;
  std::optional<Choice> better;
};

// The findings of a collective lie together, in order of size. A row reaches halfway to the next size that
// was measured, but never beyond twice or half of its own.
std::vector<std::string> table_rows(std::span<const Finding> findings, int machines, int ranks);

}  // namespace weft::cli::tuning
