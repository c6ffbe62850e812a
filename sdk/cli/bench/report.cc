#include "bench/report.h"

#include <dlfcn.h>
#include <weft.h>

#include <nlohmann/json.hpp>
#include <set>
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

std::string device_name(const Plan& plan) {
  if (!plan.gpu) return "host";
  gpu::DeviceInfo info{};
  plan.gpu->call("ask for a description", &gpu::Module::describe, &info);
  return fmt::format("{} ({})", info.name, info.architecture);
}

// Weft, unless another library with NCCL's functions has been preloaded.
std::string library_name() {
  Dl_info measured{};
  Dl_info weft{};
  dladdr(dlsym(RTLD_DEFAULT, "ncclCommInitRank"), &measured);
  dladdr(dlsym(RTLD_DEFAULT, "weftBarrier"), &weft);
  return measured.dli_fbase == weft.dli_fbase ? "Weft " WEFT_VERSION : measured.dli_fname;
}

// What all ranks together must read and write: each input that is used and each output, once.
double necessary_bytes(const Plan& plan, const Row& row) {
  std::vector<size_t> inputs;
  std::set<int> sources;
  size_t count = 0;
  for (int rank = 0; rank < plan.ranks; ++rank) {
    const Layout layout = plan.collective.layout({rank, plan.ranks, plan.options.root, row.count});
    inputs.push_back(layout.input_count);
    if (plan.collective.reduces) sources.insert(rank);
    for (const Piece& piece : layout.output) {
      count += piece.count;
      sources.insert(piece.source_rank);
    }
  }
  for (const int source : sources) count += inputs[source];
  return static_cast<double>(count * row.type->bytes());
}

// The last row beside the GPU's own copy, in GB/s read and written.
struct Yardstick {
  double copy;
  std::optional<double> necessary;  // If one GPU did all the work.
};

Yardstick yardstick(const Plan& plan, const Row& last, double copy_microseconds) {
  Yardstick rates{2.0 * plan.buffer_bytes() / copy_microseconds / 1e3};
  if (plan.local_ranks == plan.ranks && (plan.gpu->count() == 1 || plan.ranks == 1))
    rates.necessary = necessary_bytes(plan, last) / last.out_of_place.microseconds / 1e3;
  return rates;
}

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

Json as_json(const Plan& plan, const std::vector<Row>& rows, const std::optional<Yardstick>& rates) {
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
          {"library", library_name()},
          {"device", device_name(plan)},
          {"collective", plan.collective.names[0]},
          {"ranks", plan.ranks},
          {"threads", plan.options.threads},
          {"graph_replays", plan.options.graph_replays},
          {"registered", plan.options.registered},
          {"iterations", plan.options.iterations},
          {"warmup_iterations", plan.options.warmup_iterations},
          {"checks", plan.options.checks},
          {"copy_gb_per_s", rates ? Json(rates->copy) : Json()},
          {"necessary_gb_per_s", rates && rates->necessary ? Json(*rates->necessary) : Json()},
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
  print_line("# {} on {}: {}, ranks {}, {} buffers, warm-up calls {}, timed calls {}, checks {}",
             library_name(), plan_.gpu ? device_name(plan_) : host::kernel_target(),
             plan_.collective.names[0], plan_.ranks,
             options.registered ? "registered"
             : plan_.gpu        ? "device"
                                : "heap",
             options.warmup_iterations, options.iterations, options.checks);
  if (options.threads > 1) print_line("# Each process runs {} ranks, as threads", options.threads);
  if (options.graph_replays > 0)
    print_line("# The timed calls form a graph, replayed {} times", options.graph_replays);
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

  std::optional<Yardstick> rates;
  if (copy_microseconds_ && plan_.collective.moves_data) {
    rates = yardstick(plan_, rows_.back(), *copy_microseconds_);
    print_line("# Device copy       : {:.2f} GB/s read and written, at {} bytes", rates->copy,
               plan_.buffer_bytes());
    if (rates->necessary) {
      print_line("# Necessary bytes   : {:.2f} GB/s read and written in the last row, {:.1f}% of the copy",
                 *rates->necessary, 100 * *rates->necessary / rates->copy);
    }
  }

  if (!plan_.options.json_path) return;
  const std::string action = fmt::format("write '{}'", *plan_.options.json_path);
  json_ << as_json(plan_, rows_, rates).dump(2) << '\n';
  json_.close();
  if (!json_) fail_system(action);
}

}  // namespace weft::cli
