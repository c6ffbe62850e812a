#pragma once

#include <optional>
#include <string>
#include <vector>

#include "check/referee.h"

namespace weft::cli::conformance {

struct TableReport {
  struct Line {
    const Rule* rule;
    Verdict verdict;
  };

  // Unknown if nothing failed but not everything could be tried.
  std::optional<bool> earns(Grades grade) const;
  std::optional<std::string> name() const;

  std::string symbol;
  const plugin::Kind* kind;
  int version;
  std::string untried;  // Why there are no lines.
  std::vector<Line> lines;
};

// As text, each line appears as soon as it is known.
class Report {
 public:
  Report(std::string library, bool as_json) : library_(std::move(library)), as_json_(as_json) {}

  const TableReport& begin_table(TableReport table);
  void add(const Rule& rule, Verdict verdict);

  // Returns the exit status.
  int finish() const;

 private:
  void print_summary() const;
  void print_json() const;

  std::string library_;
  bool as_json_;
  std::vector<TableReport> tables_;
};

}  // namespace weft::cli::conformance
