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

  void print_heading() const;
  void add(const Row& row);
  void finish(uint64_t wrong);

 private:
  const Plan& plan_;
  std::ofstream json_;
  std::vector<Row> rows_;
};

}  // namespace weft::cli
