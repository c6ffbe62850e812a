#include "check/report.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "output.h"

namespace weft::cli::conformance {
namespace {

using Json = nlohmann::ordered_json;
using Result = Verdict::Result;

constexpr int kJsonFormat = 1;  // Raise it when a field goes away or changes its meaning.
constexpr int kFailsInWeft = 1;
constexpr int kOnlyBreaksContract = 3;

const char* word_for(Result result) {
  return result == Result::passed ? "passed" : result == Result::failed ? "failed" : "not tried";
}

const char* word_for(std::optional<bool> earned) { return !earned ? "unknown" : *earned ? "yes" : "no"; }

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json as_json(const TableReport& table) {
  Json rules = Json::array();
  Json figures = Json::object();
  for (const auto& [rule, verdict] : table.lines) {
    rules.push_back({{"name", rule->name},
                     {"statement", rule->statement},
                     {"needed_by_weft", (rule->grades & kWeft) != 0},
                     {"in_nccl_contract", (rule->grades & kContract) != 0},
                     {"result", word_for(verdict.result)},
                     {"reason", or_null(verdict.text)}});
    for (const auto& [name, value] : verdict.figures) figures[name] = value;
  }
  return {{"symbol", table.symbol},
          {"kind", table.kind->word},
          {"version", table.version},
          {"name", or_null(table.name())},
          {"works_in_weft", or_null(table.earns(kWeft))},
          {"meets_nccl_contract", or_null(table.earns(kContract))},
          {"not_tried", or_null(table.untried)},
          {"figures", std::move(figures)},
          {"rules", std::move(rules)}};
}

}  // namespace

std::optional<bool> TableReport::earns(Grades grade) const {
  bool known = untried.empty();
  for (const auto& [rule, verdict] : lines) {
    if ((rule->grades & grade) == 0) continue;
    if (verdict.result == Result::failed) return false;
    if (verdict.result == Result::blocked) known = false;
  }
  return known ? std::optional(true) : std::nullopt;
}

std::optional<std::string> TableReport::name() const {
  return lines.empty() ? std::nullopt : lines.front().verdict.table_name;
}

const TableReport& Report::begin_table(TableReport table) {
  if (!as_json_ && table.untried.empty()) print_line("{}{}", tables_.empty() ? "" : "\n", table.symbol);
  return tables_.emplace_back(std::move(table));
}

void Report::add(const Rule& rule, Verdict verdict) {
  if (!as_json_) {
    const bool failed = verdict.result == Result::failed;
    const bool passed = verdict.result == Result::passed;
    const std::string text = printable(verdict.text);
    print_line("  {:9}  {:13}  {}", failed ? "FAILED" : word_for(verdict.result), rule.name,
               failed || (passed && text.empty()) ? rule.statement : text);
    constexpr std::array kAtStake{"", "Weft", "NCCL's contract", "Weft and NCCL's contract"};
    if (failed) print_line("{:28}for {}: {}", "", kAtStake[rule.grades], text);
  }
  tables_.back().lines.push_back({&rule, std::move(verdict)});
}

int Report::finish() const {
  as_json_ ? print_json() : print_summary();
  int status = EXIT_SUCCESS;
  for (const TableReport& table : tables_) {
    if (table.earns(kWeft) == false) return kFailsInWeft;
    if (table.earns(kContract) == false) status = kOnlyBreaksContract;
  }
  return status;
}

void Report::print_summary() const {
  print_line("\n{:20}  {:16}  {:13}  {}", "table", "name", "works in Weft", "meets NCCL's contract");
  for (const TableReport& table : tables_) {
    if (!table.untried.empty()) {
      print_line("{:20}  not tried: {}", table.symbol, table.untried);
      continue;
    }
    print_line("{:20}  {:16}  {:13}  {}", table.symbol, printable(table.name().value_or("")),
               word_for(table.earns(kWeft)), word_for(table.earns(kContract)));
  }
}

void Report::print_json() const {
  Json tables = Json::array();
  for (const TableReport& table : tables_) tables.push_back(as_json(table));
  const Json all{{"format_version", kJsonFormat},
                 {"weft_version", WEFT_VERSION},
                 {"library", library_},
                 {"tables", std::move(tables)}};
  print_line("{}", all.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace weft::cli::conformance
