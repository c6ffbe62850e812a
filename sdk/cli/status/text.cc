#include <fmt/format.h>
#include <fmt/ranges.h>

#include "output.h"
#include "status/print.h"

namespace weft::cli::status {
namespace {

constexpr size_t kMostListed = 16;
constexpr size_t kMostRunsOfCalls = 4;

class Page {
 public:
  template <typename... Args>
  void line(size_t depth, fmt::format_string<Args...> format, Args&&... args) {
    lines_.push_back(std::string(2 * depth, ' ') +
                     printable(fmt::format(format, std::forward<Args>(args)...)));
  }

  void list(size_t depth, const auto& items, const auto& write) {
    for (size_t i = 0; i < std::min(items.size(), kMostListed); ++i) write(items[i]);
    if (items.size() > kMostListed)
      line(depth, "and {} more, which --json lists", items.size() - kMostListed);
  }

  std::string text() const { return fmt::format("{}", fmt::join(lines_, "\n")); }

 private:
  std::vector<std::string> lines_;
};

std::string spell_time(int64_t milliseconds) {
  const int64_t seconds = milliseconds / 1000;
  if (seconds < 120) return fmt::format("{} s", seconds);
  return seconds < 7200 ? fmt::format("{} min", seconds / 60)
                        : fmt::format("{} h {} min", seconds / 3600, seconds / 60 % 60);
}

void write_wait(Page& page, const Wait& wait, std::string_view lead) {
  const bool names_peer = wait.strand.kind != comm::Strand::Kind::collectives;
  page.line(1, "{}{} of {} {} waited {} in {}{}{}", lead, comm::spell_ranks(wait.ranks),
            wait.communicator->name, wait.ranks.size() == 1 ? "has" : "have",
            spell_time(wait.strand.waited_ms), wait.strand.pending(),
            wait.late.empty() || names_peer ? "" : ", for " + comm::spell_ranks(wait.late),
            wait.aside.empty() ? "" : "; " + wait.aside);
}

void write_cause(Page& page, const Cause& cause, const std::vector<Wait>& waits) {
  page.line(0, "{}", cause.summary);
  if (cause.kind == Cause::Kind::mismatch) {
    for (const Mismatch::Field& field : cause.communicator->mismatch->fields) {
      std::vector<std::string> values;
      values.reserve(field.ranks_by_value.size());
      for (const auto& [value, ranks] : field.ranks_by_value)
        values.push_back(fmt::format("{} on {}", value, comm::spell_ranks(ranks)));
      page.line(1, "{:11} {}", fmt::format("{}:", field.name), fmt::join(values, "; "));
    }
  }
  size_t place = 0;
  page.list(1, cause.waits, [&](size_t wait) {
    write_wait(page, waits[wait],
               cause.cycle_length > 0 && place++ >= cause.cycle_length ? "behind them, " : "");
  });
  page.line(0, "");
}

// The latest first, with repeats in one line.
void write_calls(Page& page, const std::vector<host::CallHistory::Entry>& calls) {
  auto last = calls.rbegin();
  for (size_t run = 0; run < kMostRunsOfCalls && last != calls.rend(); ++run) {
    const auto end = std::find_if(last, calls.rend(), [&](const auto& entry) {
      return entry.call.arguments != last->call.arguments || entry.call.bytes != last->call.bytes;
    });
    const uint64_t first = std::prev(end)->sequence;
    page.line(2, "{:9}{}, {}", run == 0 ? "recent:" : "",
              first == last->sequence ? fmt::format("call {}", first)
                                      : fmt::format("calls {}-{}", first, last->sequence),
              host::describe(last->call));
    last = end;
  }
}

void write_group(Page& page, const Communicator& communicator, const std::vector<int>& ranks) {
  constexpr std::array kWords{"not waiting", "waiting", "in init",         "failed",  "revoked or shrunk",
                              "silent",      "left",    "dead or cut off", "not seen"};
  static_assert(kWords.size() == kStateNames.size());
  const Rank& rank = communicator.ranks[ranks[0]];
  page.line(1, "{} ({}): {}{}", comm::spell_ranks(ranks), locate(communicator, ranks),
            kWords[static_cast<size_t>(rank.state)], rank.is_stopped ? ", stopped" : "");
  page.list(2, rank.pending, [&](const comm::Strand& strand) {
    page.line(2, "{:9}{}", strand.is_in_a_call() ? "pending:" : "queued:", strand.pending());
  });
  if (rank.report == nullptr) return;
  std::vector<host::CallHistory::Entry> calls = rank.report->calls;
  const comm::Strand& current = rank.report->collectives;
  if (!calls.empty() && current.is_in_a_call() && calls.back().sequence == current.completed)
    calls.pop_back();
  write_calls(page, calls);
}

}  // namespace

std::string as_text(const Picture& picture, const Diagnosis& diagnosis) {
  Page page;
  if (diagnosis.causes.empty() && picture.silent.empty()) {
    page.line(0, "Nothing is stuck: every rank answers, and no call has lasted {}.",
              spell_time(kStuckAfter.count()));
    page.line(0, "");
  }
  page.list(0, diagnosis.causes, [&](const Cause& cause) { write_cause(page, cause, diagnosis.waits); });
  for (const Communicator& communicator : picture.communicators) {
    page.line(0, "Communicator {}, of size {}", communicator.name, communicator.ranks.size());
    page.list(1, group_alike(communicator),
              [&](const auto& ranks) { write_group(page, communicator, ranks); });
  }
  page.list(0, picture.silent, [&](const SilentProcess& process) {
    page.line(0, "Pid {} on this machine does not answer{}", process.pid,
              process.is_stopped ? ": it is stopped" : "");
  });
  return page.text();
}

}  // namespace weft::cli::status
