#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "check/rule.h"
#include "check/side.h"

namespace weft::cli::conformance {

struct Verdict {
  enum class Result {
    passed,
    failed,
    inapplicable,  // Not tried, which leaves the grades as they are.
    blocked,       // Not tried, which leaves them unknown.
  };

  Result result = Result::passed;
  std::string text;  // The reason, or what was seen.
  std::map<std::string, double> figures;
  std::optional<std::string> table_name;
};

// Has workers run rules, carries their words to each other, and keeps the time. It never enters a plugin.
class Referee {
 public:
  Referee(Side& first, Side& second, std::chrono::seconds time_limit)
      : sides_{&first, &second}, time_limit_(time_limit) {}

  // The symbols of the library's tables, by kind and oldest first. Throws if it does not load.
  std::vector<std::string> list_tables();

  Verdict judge(const std::string& symbol, const Rule& rule);

 private:
  void start_workers(const std::string& symbol);
  Verdict conduct(const Note& order, size_t processes);
  Verdict failure(const Verdict& so_far, std::string reason);
  std::vector<Note> stop_workers();

  std::array<Side*, 2> sides_;
  std::chrono::seconds time_limit_;
  std::optional<std::string> symbol_;  // Of the workers that are running.
};

}  // namespace weft::cli::conformance
