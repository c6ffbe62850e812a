#include "check/rule.h"

#include "base/error.h"

namespace weft::cli::conformance {

std::span<const Suite> suites() {
  static const std::vector<Suite> all{net_suite(), tuner_suite(), profiler_suite(), env_suite()};
  return all;
}

const Suite& suite_of(std::string_view symbol) {
  for (const Suite& suite : suites()) {
    if (symbol.starts_with(suite.kind.symbol)) return suite;
  }
  fail(ncclInvalidArgument, "{} is not the name of a table", symbol);
}

}  // namespace weft::cli::conformance
