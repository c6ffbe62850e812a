#include "tune/stopwatch.h"

#include <sys/mman.h>
#include <unistd.h>
#include <weft.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>

#include "base/machine.h"
#include "base/params.h"

namespace weft::cli::tuning {
namespace {

ncclUniqueId job_id() {
  ncclUniqueId id;
  check(ncclGetUniqueId(&id));  // NCCL_COMM_ID makes it the same in every process.
  return id;
}

weftSchedule_t schedule_of(const Case& call, ncclComm_t comm) {
  weftSchedule_t schedule = WEFT_SCHEDULE_INITIALIZER;
  check(weftCommGetSchedule(comm, call.name.c_str(), call.count, call.type->id, &schedule));
  return schedule;
}

// Forcing can run more than a tuner is offered: it overrides NCCL_ALGO, and lets narrow floats round twice.
// The explanation has an estimate for just those that are offered, as in "Ring: LL 1.5 us, Simple 1.2 us".
bool is_offered(std::string_view explanation, Choice choice) {
  const size_t start = explanation.find(fmt::format("\n{}:", name(choice.algorithm)));
  if (start == std::string_view::npos) return false;
  const std::string_view line = explanation.substr(start, explanation.find('\n', start + 1) - start);
  return line.find(fmt::format(" {} ", name(choice.protocol))) != std::string_view::npos;
}

}  // namespace

TrialTable::TrialTable() : file_(memfd_create("weft-tune", MFD_CLOEXEC)) {
  if (!file_ || setenv(params::kTunerPlugin.name(), "table", 1) != 0 ||
      setenv(params::kTunerConfigFile.name(), fmt::format("/proc/self/fd/{}", file_.get()).c_str(), 1) != 0) {
    fail_system("make a table to try");
  }
  append("# An empty file would draw a warning.\n");
}

void TrialTable::append(const std::string& text) const {
  if (write(file_.get(), text.data(), text.size()) != std::ssize(text)) fail_system("write a table to try");
}

Stopwatch::Stopwatch(const Workspace& space, const Workspace::Needs& needs, int rank, int ranks)
    : space_(space), rank_(rank), ranks_(ranks), comm_(job_id(), rank, ranks) {
  if (!needs.registered) return;
  for (std::byte* buffer : {space.input(), space.output()})
    registrations_.emplace_back(comm_.get(), buffer, needs.buffer_bytes);
}

int Stopwatch::count_machines() const {
  constexpr int kBitsBeyondADouble = 12;
  auto uncounted = static_cast<double>(this_placement().host >> kBitsBeyondADouble);
  for (int machines = 0;; ++machines) {
    const double counted = largest_among_ranks(uncounted);
    if (counted < 0) return machines;
    if (counted == uncounted) uncounted = -1;
  }
}

Choice Stopwatch::choice(const Case& call) const {
  force(call, std::nullopt);
  const weftSchedule_t schedule = schedule_of(call, comm_.get());
  const auto named = [](const auto& values, std::string_view word) {
    return *std::find_if(values.begin(), values.end(), [&](auto value) { return name(value) == word; });
  };
  return {named(schedule::kAlgorithms, schedule.algorithm), named(schedule::kProtocols, schedule.protocol)};
}

std::vector<Choice> Stopwatch::choices(const Case& call) const {
  force(call, std::nullopt);
  const std::string_view explanation = schedule_of(call, comm_.get()).explanation;
  std::vector<Choice> offered;
  for (const schedule::Algorithm algorithm : schedule::kAlgorithms) {
    for (const schedule::Protocol protocol : schedule::kProtocols) {
      if (is_offered(explanation, {algorithm, protocol})) offered.push_back({algorithm, protocol});
    }
  }
  return offered;
}

int Stopwatch::calls_to_time(const Case& call) const {
  constexpr double kMicroseconds = 1000;
  constexpr int kTrials = 3;  // The first makes links and warms caches, and any may be disturbed.
  int calls = 1;
  for (int trial = 0; trial < kTrials; ++trial)
    calls = std::max(calls, static_cast<int>(kMicroseconds / microseconds(call, std::nullopt, calls)));
  return calls;
}

double Stopwatch::microseconds(const Case& call, std::optional<Choice> forced, int calls) const {
  const Shape shape{rank_, ranks_, 0, call.count};
  const Layout layout = call.collective->layout(shape);
  const Call arguments{shape,         &layout, space_.input(), space_.output(),
                       call.type->id, ncclSum, comm_.get(),    space_.stream()};
  const auto repeat = [&](int times) {
    for (int i = 0; i < times; ++i) check(call.collective->call(arguments));
    wait();
  };
  force(call, forced);
  repeat(1 + calls / 8);  // So that it inherits nothing from the choice before it.
  largest_among_ranks(0);
  const auto start = std::chrono::steady_clock::now();
  repeat(calls);
  const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
  return largest_among_ranks(took.count()) / calls;
}

void Stopwatch::force(const Case& call, std::optional<Choice> choice) const {
  const auto steer = [&](const char* parameter, const char* value) {
    check(weftCommSetSchedule(comm_.get(), parameter,
                              value != nullptr ? fmt::format("{}:{}", call.name, value).c_str() : nullptr));
  };
  steer("algorithm", choice ? name(choice->algorithm) : nullptr);
  steer("protocol", choice ? name(choice->protocol) : nullptr);
}

void Stopwatch::wait() const {
  if (space_.stream() == nullptr) return;
  space_.wait();
  ncclResult_t state = ncclSuccess;
  check(ncclCommGetAsyncError(comm_.get(), &state));
  check(state);
}

double Stopwatch::largest_among_ranks(double value) const {
  const Workspace::Bytes notes(space_.notes(), sizeof value);
  space_.write(notes, [&](Workspace::Bytes part, size_t) { std::memcpy(part.data(), &value, part.size()); });
  check(ncclAllReduce(notes.data(), notes.data(), 1, ncclDouble, ncclMax, comm_.get(), space_.stream()));
  wait();
  space_.read(notes, [&](Workspace::Bytes part, size_t) { std::memcpy(&value, part.data(), part.size()); });
  return value;
}

}  // namespace weft::cli::tuning
