#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

#include "report/events.h"
#include "report/outputs.h"

namespace weft::cli::report {
namespace {

// A call's place in the chain of arrows that joins an operation's calls, in the order of their arrival.
struct Link {
  size_t event = 0;
  uint32_t operation = 0;
  bool is_first = false, is_last = false;
};

// By trace, the last event first.
std::vector<std::vector<Link>> find_links(const Job& job) {
  std::vector<std::vector<Link>> links(job.traces.size());
  for (uint32_t index = 0; index < job.operations.size(); ++index) {
    const Operation& operation = job.operations[index];
    if (operation.size() < 2) continue;
    const auto [first, last] = std::minmax_element(
        operation.begin(), operation.end(), [](const Call& a, const Call& b) { return a.began < b.began; });
    for (const Call& call : operation)
      links[job.members[call.member].trace].push_back({call.event, index, &call == &*first, &call == &*last});
  }
  for (std::vector<Link>& of_trace : links)
    std::sort(of_trace.begin(), of_trace.end(),
              [](const Link& a, const Link& b) { return a.event > b.event; });
  return links;
}

// Every trace ends with a count of dropped calls, and a viewer would show even 0 as a drop.
bool is_empty_loss(const Json& event) {
  uint64_t calls = 0;
  return text_of(event, "cat") == "loss" && event["args"]["calls"].get(calls) == simdjson::SUCCESS &&
         calls == 0;
}

class Merger {
 public:
  Merger(const Findings& findings, std::ostream& out)
      : job_(findings.job), clocks_(findings.clocks), out_(out), next_thread_(job_.traces.size() + 1) {
    for (const Trace& trace : job_.traces) origin_ = std::min(origin_, aligned(trace, trace.first_event));
  }

  void write() {
    out_ << fmt::format(R"({{"otherData":{{"format":"{}","version":1,"epoch_ns":"{}"}},)"
                        R"("displayTimeUnit":"ns","traceEvents":[)",
                        kMergedFormat, origin_);
    std::vector<std::vector<Link>> links = find_links(job_);
    for (uint32_t index = 0; index < job_.traces.size() && out_; ++index) copy(index, links[index]);
    out_ << "\n]}\n";
  }

 private:
  Time aligned(const Trace& trace, Time time) const {
    return clocks_[trace.clock].aligned(trace.epoch + time);
  }

  // Pids and tids repeat from machine to machine, so each gets a new number.
  void copy(uint32_t index, std::vector<Link>& links) {
    const Trace& trace = job_.traces[index];
    out_ << fmt::format(
        "{}\n"
        R"({{"ph":"M","name":"process_sort_index","pid":{},"args":{{"sort_index":{}}}}})",
        index == 0 ? "" : ",", index + 1, index);
    threads_.clear();
    EventStream stream(trace.path);
    stream.next();
    for (size_t place = 0; place < trace.events; ++place) {
      const std::optional<Json> event = stream.next();
      if (!event) break;
      if (is_empty_loss(*event)) continue;
      line_ = ",\n{\"pid\":";
      line_ += std::to_string(index + 1);
      add_fields(index, *event);
      if (!links.empty() && links.back().event == place) {
        line_ += fmt::format(R"(,"bind_id":"0x{:x}","flow_in":{},"flow_out":{})", links.back().operation + 1,
                             !links.back().is_first, !links.back().is_last);
        links.pop_back();
      }
      out_ << line_ << '}';
    }
  }

  void add_fields(uint32_t index, const Json& event) {
    const Trace& trace = job_.traces[index];
    const Time began = time_of(event["ts"]).value_or(trace.first_event);
    for (const simdjson::dom::key_value_pair field : event) {
      if (field.key == "pid") continue;
      if (field.key == "ts") {
        add_time(",\"ts\":", aligned(trace, began) - origin_);
      } else if (field.key == "dur") {  // Both ends are moved, so that what was nested stays so.
        add_time(",\"dur\":",
                 aligned(trace, began + time_of(event["dur"]).value_or(0)) - aligned(trace, began));
      } else if (field.key == "tid") {
        const auto [thread, is_new] = threads_.try_emplace(field_or<int64_t>(event, "tid", 0), next_thread_);
        next_thread_ += is_new ? 1 : 0;
        line_ += ",\"tid\":";
        line_ += std::to_string(thread->second);
      } else if (simdjson::dom::element name;
                 field.key == "args" && text_of(event, "name") == "process_name" &&
                 field.value["name"].get(name) == simdjson::SUCCESS && name.is_string()) {
        line_ +=
            fmt::format(R"(,"args":{{"name":"{}{}}})", ranks_of(index), simdjson::minify(name).substr(1));
      } else {
        line_ += ',';
        line_ += simdjson::minify(field);
      }
    }
  }

  void add_time(std::string_view key, Time time) {
    time = std::max<Time>(time, 0);
    line_ += key;
    line_ += std::to_string(time / 1000);
    line_ += std::to_string(1000 + time % 1000).replace(0, 1, 1, '.');
  }

  std::string ranks_of(uint32_t trace) const {
    std::string text;
    for (const Member& member : job_.members) {
      if (member.trace == trace && member.communicator == 0) text += fmt::format("rank {}, ", member.rank);
    }
    return text;
  }

  const Job& job_;
  const std::vector<Clock>& clocks_;
  std::ostream& out_;
  Time origin_ = std::numeric_limits<Time>::max();
  std::map<int64_t, size_t> threads_;
  size_t next_thread_;
  std::string line_;
};

}  // namespace

void write_merged_trace(const Findings& findings, std::ostream& out) { Merger(findings, out).write(); }

}  // namespace weft::cli::report
