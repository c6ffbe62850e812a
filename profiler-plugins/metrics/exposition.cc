#include "metrics/exposition.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <weft/sdk/operation_id.hpp>

#include "common/text.h"

namespace weft::profilers::metrics {
namespace {

constexpr int kVersion = 1;

double seconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

struct Counter {
  const char* name;
  const char* help;
  uint64_t Totals::*total;
  bool is_time = false;
};
constexpr std::array<Counter, 5> kCounters{{
    {"weft_calls_total", "Calls that have ended.", &Totals::calls},
    {"weft_call_errors_total", "Calls that have failed.", &Totals::errors},
    {"weft_call_bytes_total", "The larger buffer of each call that has succeeded.", &Totals::bytes},
    {"weft_call_queued_seconds_total", "Time from a call's issue to its start.", &Totals::queued, true},
    {"weft_call_waiting_seconds_total", "Time that running calls waited for peers.", &Totals::waited, true},
}};

class Page {
 public:
  void begin_family(std::string_view name, std::string_view type, std::string_view help) {
    fmt::format_to(std::back_inserter(text_), "# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
    family_ = name;
  }

  void add(std::string_view suffix, std::string_view labels, auto value) {
    fmt::format_to(std::back_inserter(text_), "{}{}{{{}}} {}\n", family_, suffix, labels, value);
  }

  void add_histogram(std::string_view labels, const Totals& totals) {
    uint64_t calls = 0;
    for (size_t i = 0; i < kDurationBounds.size(); ++i)
      add("_bucket", fmt::format(R"({},le="{}")", labels, seconds(kDurationBounds[i])),
          calls += totals.durations[i]);
    add("_bucket", fmt::format(R"({},le="+Inf")", labels), calls += totals.durations.back());
    add("_sum", labels, seconds(totals.ran));
    add("_count", labels, calls);
  }

  std::string take() { return std::move(text_); }

 private:
  std::string text_ = fmt::format("# weft-metrics version {}\n", kVersion);
  std::string_view family_;
};

}  // namespace

void Totals::add(const Call& call, uint64_t call_bytes) {
  ++calls;
  if (call.result != ncclSuccess) {
    ++errors;
    return;
  }
  bytes += call_bytes;
  if (!is_timed(call)) return;
  const uint64_t duration = call.ended - call.started;
  queued += call.started - call.issued;
  waited += call.waited;
  ran += duration;
  ++durations[std::lower_bound(kDurationBounds.begin(), kDurationBounds.end(), duration) -
              kDurationBounds.begin()];
}

uint64_t size_class(uint64_t bytes) {
  constexpr uint64_t kLargestPower = 62;
  return bytes == 0
             ? 0
             : uint64_t{1} << std::min<uint64_t>((std::bit_width(bytes - 1) + 1) / 2 * 2, kLargestPower);
}

// The process is named, since node_exporter merges a machine's files and refuses a series that is in two.
std::string labels_of(const Communicator& communicator) {
  const uint64_t id = communicator.reports_calls
                          ? sdk::OperationIds(communicator.name, communicator.members).communicator()
                          : communicator.communicator_id;
  return fmt::format(R"(comm={},comm_id="{:#018x}",ranks="{}",rank="{}",pid="{}")",
                     label_value(communicator.name), id, communicator.ranks, communicator.rank, getpid());
}

std::string exposition(std::span<const Tally> tallies) {
  std::vector<std::pair<std::string, const Totals*>> series;
  Page page;
  page.begin_family("weft_calls_in_flight", "gauge", "Calls that have been issued and have not ended.");
  for (const Tally& tally : tallies) {
    page.add("", tally.labels, tally.in_flight);
    for (const auto& [key, totals] : tally.totals)
      series.emplace_back(
          fmt::format(R"({},collective="{}",size="{}")", tally.labels, name(key.first), key.second), &totals);
  }
  for (const Counter& counter : kCounters) {
    page.begin_family(counter.name, "counter", counter.help);
    for (const auto& [labels, totals] : series) {
      const uint64_t total = totals->*counter.total;
      counter.is_time ? page.add("", labels, seconds(total)) : page.add("", labels, total);
    }
  }
  page.begin_family("weft_call_duration_seconds", "histogram",
                    "Time from a call's start to its successful end.");
  for (const auto& [labels, totals] : series) page.add_histogram(labels, *totals);
  return page.take();
}

}  // namespace weft::profilers::metrics
