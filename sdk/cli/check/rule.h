// The rules that a table is held to.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plugin/discovery.h"

namespace weft::cli::conformance {

class Trial;

// The grades that a failure costs.
enum Grades {
  kWeft = 1,      // Weft cannot do without it.
  kContract = 2,  // NCCL's contract demands it.
  kBoth = kWeft | kContract,
};

// Rules follow each other in the same processes, until one fails.
enum Staging {
  kOneProcess = 0,
  kTwoProcesses = 1,
  kSpendsThem = 2,  // They are of no use afterwards.
  kInWeft = 4,      // It goes through the library, which takes only the newest table and needs it unused.
};

struct Rule {
  std::string_view name;
  Grades grades;
  std::string_view needs;  // An earlier rule that must have passed.
  int staging;
  void (*run)(Trial&);  // Throws to fail.
  const char* statement;
};

struct Suite {
  const plugin::Kind& kind;
  const char* variable;  // The one that names a plugin of this kind.
  std::vector<Rule> rules;
};

Suite net_suite();
Suite tuner_suite();
Suite profiler_suite();
Suite env_suite();

std::span<const Suite> suites();

// Throws unless the symbol is that of some kind's table.
const Suite& suite_of(std::string_view symbol);

inline std::string symbol_of(const plugin::Kind& kind, int version) {
  return kind.symbol + std::to_string(version);
}

}  // namespace weft::cli::conformance
