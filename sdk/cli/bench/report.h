#pragma once

#include <cstdint>
#include <fstream>
#include <optional>
#include <vector>

#include "bench/plan.h"

namespace weft::cli {

struct Measurement {
  double microseconds = 0;  // The mean over calls and ranks.
  uint64_t wrong = 0;       // Elements, summed over checks and ranks.
};

struct Row {
  const Type* type;
  const Operator* op;
  size_t count;
  Measurement out_of_place;
  std::optional<Measurement> in_place;
};

// The table on standard output, in nccl-tests' columns, and the JSON file.
class Report {
 public:
  // Opens the JSON file, so that a bad path costs no measurements.
  explicit Report(const Plan& plan);

  // How long the GPU took to copy one of the plan's buffers.
  void note_copy(double microseconds) { copy_microseconds_ = microseconds; }

  void print_heading() const;
  void add(const Row& row);
  void finish(uint64_t wrong);

 private:
  const Plan& plan_;
  std::ofstream json_;
  std::vector<Row> rows_;
  std::optional<double> copy_microseconds_;
};

}  // namespace weft::cli
