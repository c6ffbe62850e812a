#include "check/check.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <set>

#include "base/params.h"
#include "check/referee.h"
#include "check/remote.h"
#include "check/report.h"
#include "output.h"

namespace weft::cli::conformance {
namespace {

bool contains(const std::vector<std::string>& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::string find_file(const std::string& path) {
  std::error_code problem;
  const bool is_file = std::filesystem::is_regular_file(path, problem);
  if (!is_file) {
    fail(ncclInvalidArgument, "cannot check '{}': {}", path,
         problem ? problem.message() : "it is not a file");
  }
  return std::filesystem::absolute(path);
}

// Keeps what profilers write about made-up calls out of the working directory, unless the user names a
// folder.
class ScratchOutput {
 public:
  ScratchOutput() {
    const char* variable = params::kOutputDir.name();
    std::error_code ignored;
    std::string path = std::filesystem::temp_directory_path(ignored) / "weft-check-XXXXXX";
    if (std::getenv(variable) != nullptr || mkdtemp(path.data()) == nullptr) return;
    path_ = path;
    setenv(variable, path_.c_str(), 1);
  }
  ScratchOutput(const ScratchOutput&) = delete;
  ~ScratchOutput() {
    std::error_code ignored;
    if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
  }

 private:
  std::string path_;
};

std::string accepted_tables() {
  std::vector<std::string> ranges;
  for (const Suite& suite : suites()) {
    ranges.push_back(fmt::format("{} to v{}", symbol_of(suite.kind, suite.kind.oldest), suite.kind.newest));
  }
  return fmt::format("{}", fmt::join(ranges, ", "));
}

// The tables to report on, newest first, each with the reason if it is not to be tried.
std::vector<TableReport> survey(Referee& referee, const CheckOptions& options) {
  std::vector<std::string> symbols;
  try {
    symbols = referee.list_tables();
  } catch (const Error& error) {
    fail(error.code(), "cannot check '{}': {}", options.library, error.what());
  }
  const std::string exported = symbols.empty() ? "no table" : fmt::format("{}", fmt::join(symbols, ", "));
  for (const std::string& symbol : options.tables) {
    if (!contains(symbols, symbol)) {
      fail(ncclInvalidArgument, "'{}' has no {}; it exports {}", options.library, symbol, exported);
    }
  }

  std::vector<TableReport> tables;
  bool any_to_try = false;
  for (const std::string& symbol : symbols) {
    const plugin::Kind& kind = suite_of(symbol).kind;
    TableReport table{symbol, &kind, std::stoi(symbol.substr(std::string_view(kind.symbol).size()))};
    if (table.version < kind.oldest || table.version > kind.newest) {
      table.untried = fmt::format("Weft loads v{} to v{}", kind.oldest, kind.newest);
    } else if (!options.tables.empty() && !contains(options.tables, symbol)) {
      table.untried = "not asked for";
    }
    any_to_try = any_to_try || table.untried.empty();
    const auto same_kind = [&](const TableReport& other) { return other.kind == &kind; };
    tables.insert(std::find_if(tables.begin(), tables.end(), same_kind), std::move(table));
  }
  if (!any_to_try) {
    fail(ncclInvalidArgument, "'{}' has nothing to check: it exports {}, and Weft loads {}", options.library,
         exported, accepted_tables());
  }
  return tables;
}

void refuse_unknown_rules(const std::vector<TableReport>& tables, const CheckOptions& options) {
  std::set<std::string_view> known;
  for (const TableReport& table : tables) {
    if (!table.untried.empty()) continue;
    for (const Rule& rule : suite_of(table.symbol).rules) known.insert(rule.name);
  }
  for (const std::string& name : options.rules) {
    if (!known.contains(name)) {
      fail(ncclInvalidArgument, "there is no rule '{}' for these tables; there are {}", name,
           fmt::join(known, ", "));
    }
  }
}

// Asked for, or needed by one that is.
bool is_wanted(const Rule& rule, const Suite& suite, const CheckOptions& options) {
  if (options.rules.empty() || contains(options.rules, rule.name)) return true;
  return std::any_of(suite.rules.begin(), suite.rules.end(), [&](const Rule& other) {
    return other.needs == rule.name && is_wanted(other, suite, options);
  });
}

// What has come of the rules before this one may keep it from being tried.
std::optional<Verdict> obstacle(const Rule& rule, const TableReport& table) {
  for (const auto& [earlier, verdict] : table.lines) {
    if (earlier->name != rule.needs || verdict.result == Verdict::Result::passed) continue;
    if (verdict.result != Verdict::Result::failed) return verdict;
    return Verdict{Verdict::Result::blocked, fmt::format("it needs {} to pass", rule.needs)};
  }
  return std::nullopt;
}

int check_tables(Referee& referee, const std::string& library, const CheckOptions& options) {
  const std::vector<TableReport> tables = survey(referee, options);
  refuse_unknown_rules(tables, options);
  Report report(library, options.json);
  std::set<const plugin::Kind*> kinds_seen;
  for (const TableReport& blank : tables) {
    const bool weft_takes_it = blank.version <= blank.kind->newest && kinds_seen.insert(blank.kind).second;
    const TableReport& table = report.begin_table(blank);
    if (!table.untried.empty()) continue;
    const Suite& suite = suite_of(table.symbol);
    for (const Rule& rule : suite.rules) {
      std::optional<Verdict> verdict = obstacle(rule, table);
      if (!is_wanted(rule, suite, options)) verdict = {Verdict::Result::blocked, "not asked for"};
      if ((rule.staging & kInWeft) != 0 && !weft_takes_it) {
        verdict = {Verdict::Result::inapplicable, "a job takes the library's newest table"};
      }
      report.add(rule, verdict ? *verdict : referee.judge(table.symbol, rule));
    }
  }
  return report.finish();
}

}  // namespace
}  // namespace weft::cli::conformance

namespace weft::cli {

int check_library(const CheckOptions& options) {
  using namespace conformance;
  const std::string library = find_file(options.library);
  const std::chrono::seconds time_limit(options.timeout_seconds);
  const Interruption interruption;
  const ScratchOutput output;
  LocalSide first(library);
  if (!options.listen.empty()) {
    const int status = lend_side(first, options.listen, time_limit);
    complain("{}; the side that connected has the report", status == 0 ? "no rule failed" : "a rule failed");
    return status;
  }

  std::unique_ptr<Side> second;
  if (options.connect.empty()) {
    second = std::make_unique<LocalSide>(library);
  } else {
    second = std::make_unique<RemoteSide>(options.connect, time_limit);
  }
  Referee referee(first, *second, time_limit);
  const int status = check_tables(referee, library, options);
  if (!options.connect.empty()) second->send({Note::Kind::over, "", static_cast<double>(status)});
  return status;
}

}  // namespace weft::cli
