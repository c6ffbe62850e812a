#include "replay/comparison.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "output.h"
#include "replay/exchange.h"
#include "replay/words.h"

namespace weft::cli::recorded {
namespace {

constexpr double kNoTime = std::numeric_limits<double>::infinity();
constexpr std::string_view kColumns = "{:1} {:<14} {:>5} {:>21} {:>8} {:>12} {:>12} {:>7} {:>6}  {}";

// For how long any of the step's calls ran.
double recorded_time(const Script& script, const Step& step) {
  std::vector<std::pair<int64_t, int64_t>> spans;
  for (const Role role : step) {
    const Act& act = script.acts[role.act];
    const Call* call = act.parts[role.part].call;
    // Of these two, profilers are told of the beginning only.
    if (call == nullptr || !call->is_timed() || act.func == weftFuncDestroy || act.func == weftFuncGrow)
      return kNoTime;
    spans.emplace_back(call->started, call->ended);
  }
  std::sort(spans.begin(), spans.end());
  double nanoseconds = 0;
  int64_t reached = 0;
  for (const auto& [started, ended] : spans) {
    nanoseconds += std::max<int64_t>(0, ended - std::max(started, reached));
    reached = std::max(reached, ended);
  }
  return nanoseconds > 0 ? nanoseconds / 1000 : kNoTime;
}

struct Line {
  uint64_t least_bytes = UINT64_MAX;
  uint64_t most_bytes = 0;
  size_t wrong = 0;
  std::vector<double> recorded, replayed;
};

// Life-cycle calls come last. Sizes between two powers of two share a line.
struct Subject {
  bool is_life_cycle;
  std::string name;
  int ranks;
  weftFunc_t func;
  int size_class;

  auto operator<=>(const Subject&) const = default;
};

double median(std::vector<double>& times) {
  if (times.empty()) return kNoTime;
  const auto middle = times.begin() + (times.size() - 1) / 2;
  std::nth_element(times.begin(), middle, times.end());
  return *middle;
}

std::string figure(double value) {
  return std::isfinite(value) && value > 0 ? fmt::format("{:.2f}", value) : "-";
}

void print_comparison(const Subject& subject, Line& line) {
  std::string sizes = subject.is_life_cycle ? "-" : std::to_string(line.least_bytes);
  if (line.most_bytes > line.least_bytes) sizes += fmt::format("-{}", line.most_bytes);
  const double before = median(line.recorded);
  const double after = median(line.replayed);
  print_line(kColumns, "", subject.func == weftFuncSend ? "SendRecv" : function_name(subject.func),
             subject.ranks, sizes, line.replayed.size(), figure(before), figure(after),
             figure(after / before), line.wrong, subject.name.empty() ? "-" : printable(subject.name));
}

}  // namespace

Results::Results(const Script& script)
    : script_(script),
      recorded_(script.acts.size(), kNoTime),
      replayed_(recorded_),
      wrong_(script.acts.size()) {}

void Results::note_time(const Step& step, double microseconds) {
  const auto weight = [&](Role role) { return static_cast<double>(buffer_bytes(script_, role)) + 1; };
  double total = 0;
  for (const Role role : step) total += weight(role);
  const double recorded = recorded_time(script_, step);
  for (const Role role : step) {
    const double share = weight(role) / total;
    recorded_[role.act] = std::min(recorded_[role.act], recorded * share);
    replayed_[role.act] = std::min(replayed_[role.act], microseconds * share);
  }
}

// The figures pass through the library under test, so a rank never forgets what it found wrong itself.
void Results::gather(const Crew& crew) {
  crew.reduce(recorded_, ncclMin);
  crew.reduce(replayed_, ncclMin);
  std::vector<double> wrong = wrong_;
  crew.reduce(wrong, ncclMax);
  for (size_t i = 0; i < wrong.size(); ++i) wrong_[i] = wrong_[i] != 0 || wrong[i] != 0 ? 1 : 0;
}

size_t Results::wrong_acts() const { return std::count(wrong_.begin(), wrong_.end(), 1); }

void Results::print() const {
  std::map<Subject, Line> lines;
  size_t compared = 0;
  double before = 0;
  double after = 0;
  for (uint32_t i = 0; i < script_.acts.size(); ++i) {
    if (replayed_[i] == kNoTime) continue;
    const Act& act = script_.acts[i];
    uint64_t bytes = 0;
    for (uint32_t part = 0; part < (act.func == weftFuncAlltoAllv ? act.parts.size() : 1); ++part)
      bytes = std::max(bytes, buffer_bytes(script_, {i, part}));
    const Seat& seat = *(act.communicator != nullptr ? act.communicator : act.children[0])->first;
    const int size_class = bytes == 0 ? -1 : static_cast<int>(std::bit_width(bytes - 1));
    Line& line = lines[{!act.moves_data(), seat.name, seat.ranks, act.func, size_class}];
    line.least_bytes = std::min(line.least_bytes, bytes);
    line.most_bytes = std::max(line.most_bytes, bytes);
    line.wrong += wrong_[i] != 0 ? 1 : 0;
    line.replayed.push_back(replayed_[i]);
    if (recorded_[i] == kNoTime) continue;
    line.recorded.push_back(recorded_[i]);
    if (!act.moves_data()) continue;
    ++compared;
    before += recorded_[i];
    after += replayed_[i];
  }
  print_line(kColumns, "#", "call", "ranks", "size", "times", "recorded", "replayed", "ratio", "wrong",
             "communicator");
  print_line("# {:>42} {:>21} {:>12}", "(B)", "(median us)", "(median us)");
  for (auto& [subject, line] : lines) print_comparison(subject, line);
  if (compared > 0) {
    print_line("# Moving data   : {:.3f} ms recorded, {:.3f} ms replayed, ratio {}, in {} operations",
               before / 1000, after / 1000, figure(after / before), compared);
  }
  print_line("# Wrong results : {} {}", wrong_acts(), wrong_acts() == 0 ? "OK" : "FAILED");
}

}  // namespace weft::cli::recorded
