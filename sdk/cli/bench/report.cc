#include "bench/report.h"

#include <nlohmann/json.hpp>
#include <string>

#include "host/kernels/fold.h"
#include "output.h"

namespace weft::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kJsonFormat = 1;  // Raise it when a field goes away or changes its meaning.

// In GB/s.
double algorithm_bandwidth(const Plan& plan, const Row& row, const Measurement& measured) {
  return plan.bytes(*row.type, row.count) / measured.microseconds / 1e3;
}

double bus_bandwidth(const Plan& plan, const Row& row, const Measurement& measured) {
  return algorithm_bandwidth(plan, row, measured) * plan.collective.bus_factor(plan.ranks);
}

bool checked(const Plan& plan) { return plan.options.checks > 0 && plan.collective.moves_data; }

using Cells = std::array<std::string, 4>;

std::string columns(const Cells& cells) {
  return fmt::format("{:>10} {:>7} {:>7} {:>6}", cells[0], cells[1], cells[2], cells[3]);
}

std::string columns(const Plan& plan, const Row& row, const std::optional<Measurement>& measured) {
  if (!measured) return columns({"N/A", "N/A", "N/A", "N/A"});
  return columns({fmt::format("{:.2f}", measured->microseconds),
                  fmt::format("{:.2f}", algorithm_bandwidth(plan, row, *measured)),
                  fmt::format("{:.2f}", bus_bandwidth(plan, row, *measured)),
                  checked(plan) ? std::to_string(measured->wrong) : "N/A"});
}

Json as_json(const Plan& plan, const Row& row, const std::optional<Measurement>& measured) {
  if (!measured) return nullptr;
  return {{"time_us", measured->microseconds},
          {"algbw_gb_per_s", algorithm_bandwidth(plan, row, *measured)},
          {"busbw_gb_per_s", bus_bandwidth(plan, row, *measured)},
          {"wrong", checked(plan) ? Json(measured->wrong) : Json()}};
}

Json as_json(const Plan& plan, const std::vector<Row>& rows) {
  Json results = Json::array();
  for (const Row& row : rows) {
    results.push_back({{"size", plan.bytes(*row.type, row.count)},
                       {"count", row.count},
                       {"type", plan.collective.moves_data ? Json(row.type->names[0]) : Json()},
                       {"redop", plan.collective.reduces ? Json(row.op->names[0]) : Json()},
                       {"root", plan.collective.rooted ? Json(plan.options.root) : Json()},
                       {"out_of_place", as_json(plan, row, row.out_of_place)},
                       {"in_place", as_json(plan, row, row.in_place)}});
  }
  return {{"format_version", kJsonFormat},
          {"weft_version", WEFT_VERSION},
          {"processor_target", host::kernel_target()},
          {"collective", plan.collective.names[0]},
          {"ranks", plan.ranks},
          {"registered", plan.options.registered},
          {"iterations", plan.options.iterations},
          {"warmup_iterations", plan.options.warmup_iterations},
          {"checks", plan.options.checks},
          {"results", std::move(results)}};
}

}  // namespace

Report::Report(const Plan& plan) : plan_(plan) {
  if (!plan.options.json_path) return;
  const std::string action = fmt::format("write '{}'", *plan.options.json_path);
  json_.open(*plan.options.json_path);
  if (!json_) fail_system(action);
}

void Report::print_heading() const {
  const BenchOptions& options = plan_.options;
  print_line("# Weft {} on {}: {}, ranks {}, {} buffers, warm-up calls {}, timed calls {}, checks {}",
             WEFT_VERSION, host::kernel_target(), plan_.collective.names[0], plan_.ranks,
             options.registered ? "registered" : "heap", options.warmup_iterations, options.iterations,
             options.checks);
  print_line("#\n#{:46}{:>26}{:>32}", "", "out-of-place", "in-place");
  print_line("#{0:>11} {1:>11} {2:>9} {3:>6} {4:>5} {5} {5}", "size", "count", "type", "redop", "root",
             columns({"time", "algbw", "busbw", "#wrong"}));
  print_line("#{0:>11} {1:>11} {2:22} {3} {3}", "(B)", "(elements)", "",
             columns({"(us)", "(GB/s)", "(GB/s)", ""}));
}

void Report::add(const Row& row) {
  const Collective& collective = plan_.collective;
  print_line("{:>12} {:>11} {:>9} {:>6} {:>5} {} {}", plan_.bytes(*row.type, row.count), row.count,
             collective.moves_data ? row.type->names[0] : "none",
             collective.reduces ? row.op->names[0] : "none", collective.rooted ? plan_.options.root : -1,
             columns(plan_, row, row.out_of_place), columns(plan_, row, row.in_place));
  rows_.push_back(row);
}

void Report::finish(uint64_t wrong) {
  double total = 0;
  for (const Row& row : rows_) {
    total += bus_bandwidth(plan_, row, row.out_of_place) +
             bus_bandwidth(plan_, row, row.in_place.value_or(row.out_of_place));
  }
  print_line("# Wrong elements    : {}",
             checked(plan_) ? fmt::format("{} {}", wrong, wrong == 0 ? "OK" : "FAILED") : "not checked");
  print_line("# Avg bus bandwidth : {:.4f}", total / (2 * rows_.size()));

  if (!plan_.options.json_path) return;
  const std::string action = fmt::format("write '{}'", *plan_.options.json_path);
  json_ << as_json(plan_, rows_).dump(2) << '\n';
  json_.close();
  if (!json_) fail_system(action);
}

}  // namespace weft::cli
