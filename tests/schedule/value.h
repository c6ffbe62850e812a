// Symbolic data, run-length coded so that the cost of a proof depends on its steps and not on its counts.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "schedule/step.h"

namespace weft::schedule::proof {

// How an element was computed: a rank stands for its contribution, and higher numbers for folds.
using Expression = int;
inline constexpr Expression kUnfolded = -1;
inline constexpr Expression kUnwritten = -2;

// Elements that were computed alike from consecutive input elements.
struct Run {
  size_t count = 0;
  // Of the first element. Unfolded, its index in all ranks' inputs laid end to end, which makes gathered
  // blocks one run. Folded, its index in each input.
  size_t origin = 0;
  Expression expression = kUnwritten;
  // In a reduction: raw until it is multiplied by its rank's scalar, and final once it is divided.
  Content content = Content::raw;

  bool operator==(const Run&) const = default;

  Run part(size_t skipped, size_t most) const {
    return {std::min(count - skipped, most), origin + skipped, expression, content};
  }

  bool continues(const Run& before) const {
    return expression == before.expression && content == before.content &&
           origin == before.origin + before.count;
  }
};

using Value = std::vector<Run>;

// One allocation. Runs are as long as they can be, so equal contents compare equal.
class Memory {
 public:
  explicit Memory(size_t size = 0) {
    if (size > 0) cells_.push_back({0, Run{.count = size}});
  }

  void read(Range range, Value& value) const {
    value.clear();
    for (size_t i = find(range.offset); range.count > 0; ++i) {
      value.push_back(cells_[i].run.part(range.offset - cells_[i].offset, range.count));
      range.offset += value.back().count;
      range.count -= value.back().count;
    }
  }

  void write(size_t offset, std::span<const Run> value) {
    for (const Run& run : value) {
      const size_t first = cut(offset);
      const size_t end = cut(offset + run.count);
      cells_[first].run = run;
      cells_.erase(cells_.begin() + first + 1, cells_.begin() + end);
      join(first + 1);
      join(first);
      offset += run.count;
    }
  }

 private:
  struct Cell {
    size_t offset;
    Run run;
  };

  size_t find(size_t offset) const {
    const auto starts_by = [&](const Cell& cell) { return cell.offset <= offset; };
    return std::partition_point(cells_.begin(), cells_.end(), starts_by) - cells_.begin() - 1;
  }

  // Makes a cell start at the offset, and returns its index.
  size_t cut(size_t offset) {
    const size_t i = find(offset);
    const Run run = cells_[i].run;
    const size_t head = offset - cells_[i].offset;
    if (head == 0) return i;
    if (head < run.count) {
      cells_[i].run.count = head;
      cells_.insert(cells_.begin() + i + 1, {offset, run.part(head, run.count)});
    }
    return i + 1;
  }

  void join(size_t i) {
    if (i == 0 || i == cells_.size() || !cells_[i].run.continues(cells_[i - 1].run)) return;
    cells_[i - 1].run.count += cells_[i].run.count;
    cells_.erase(cells_.begin() + i);
  }

  std::vector<Cell> cells_;
};

}  // namespace weft::schedule::proof
