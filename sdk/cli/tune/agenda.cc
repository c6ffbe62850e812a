#include "tune/agenda.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "bench/plan.h"
#include "replay/recording.h"
#include "replay/workload.h"

namespace weft::cli::tuning {
namespace {

constexpr std::array kTunable{"AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce"};

// Null if no tuner is asked about it.
const char* tunable_name(const Collective& collective) {
  for (const char* name : kTunable) {
    if (&collective_named(name) == &collective) return name;
  }
  return nullptr;
}

const Type& type_of(ncclDataType_t id) {
  return *std::find_if(kTypes.begin(), kTypes.end(), [id](const Type& type) { return type.id == id; });
}

// Roughly in proportion to the time that they take.
double weight_of(uint64_t calls, size_t bytes) {
  constexpr double kBytesThatDoubleTheLatency = 16 << 10;
  return calls * (kBytesThatDoubleTheLatency + bytes);
}

}  // namespace

Agenda::Agenda(const TuneOptions& options) : options_(options) {
  std::set<const Collective*> named;
  for (const std::string& word : options.collectives) {
    const Collective& collective = collective_named(word);
    if (tunable_name(collective) == nullptr) {
      fail(ncclInvalidArgument, "{} has only one schedule; choose from {}", word, fmt::join(kTunable, ", "));
    }
    named.insert(&collective);
  }
  for (const char* name : kTunable) {
    if (named.empty() || named.contains(&collective_named(name)))
      collectives_.push_back(&collective_named(name));
  }
  if (!options.recording) return;

  const std::filesystem::path path = *options.recording;
  const recorded::Job job = recorded::read_job({&path, 1});
  warnings_ = job.warnings;
  if (job.processes.empty()) {
    fail(ncclInvalidArgument, "{} holds no recording that can be read{}{}", path.string(),
         warnings_.empty() ? "" : ": ", fmt::join(warnings_, "; "));
  }
  for (const recorded::Usage& usage : recorded::workload(job)) {
    for (const Collective* collective : collectives_) {
      const char* name = tunable_name(*collective);
      if (usage.collective != name) continue;
      recorded_.push_back({{collective, name, &type_of(usage.type), usage.count, usage.bytes},
                           usage.ranks,
                           weight_of(usage.calls, usage.bytes)});
    }
  }
  if (recorded_.empty()) fail(ncclInvalidArgument, "{} has no call of a collective to tune", path.string());
}

std::optional<int> Agenda::recorded_ranks() const {
  std::map<int, double> weights;
  for (const Recorded& one : recorded_) weights[one.ranks] += one.weight;
  if (weights.empty()) return std::nullopt;
  return std::max_element(weights.begin(), weights.end(), [](auto a, auto b) { return a.second < b.second; })
      ->first;
}

// A job may use thousands of sizes. Of those that lie close together, the weightiest stands for all.
std::vector<Case> Agenda::recorded_cases(int ranks) const {
  constexpr int kSizesToADoubling = 4;
  std::vector<Case> cases;
  for (const Collective* collective : collectives_) {
    std::map<long, const Recorded*> weightiest;
    for (const Recorded& one : recorded_) {
      if (one.ranks != ranks || one.call.collective != collective) continue;
      const Recorded*& best = weightiest[std::lround(kSizesToADoubling * std::log2(one.call.bytes))];
      if (best == nullptr || one.weight > best->weight) best = &one;
    }
    for (const auto& [step, one] : weightiest) cases.push_back(one->call);
  }
  if (cases.empty()) {
    fail(ncclInvalidArgument, "{} has no such calls among {} ranks; most are among {}", *options_.recording,
         ranks, *recorded_ranks());
  }
  return cases;
}

std::vector<Case> Agenda::cases(const std::optional<gpu::Device>& gpu, int ranks,
                                std::optional<int> local_ranks) const {
  if (ranks < 2) fail(ncclInvalidArgument, "one rank has nothing to tune; give --ranks 2 or more");
  std::vector<Case> cases;
  if (options_.recording) {
    cases = recorded_cases(ranks);
    for (const Case& one : cases) {
      if (!gpu && 2.0 * local_ranks.value_or(1) * one.bytes > available_memory())
        fail(ncclInvalidArgument, "there is no memory for the recorded {} of {} bytes", one.name, one.bytes);
    }
    return cases;
  }
  for (const Collective* collective : collectives_) {
    BenchOptions sweep = options_.sweep;
    sweep.collective = collective->names[0];
    const Plan plan(sweep, gpu, ranks, local_ranks);
    if (plan.types.size() > 1) fail(ncclInvalidArgument, "a table knows no types, so -d takes only one");
    const Type& type = type_of(plan.types.front().id);
    for (const size_t count : plan.counts(type)) {
      if (count > 0)
        cases.push_back({collective, tunable_name(*collective), &type, count, plan.bytes(type, count)});
    }
  }
  if (cases.empty()) fail(ncclInvalidArgument, "an empty call has nothing to tune; raise -e");
  return cases;
}

}  // namespace weft::cli::tuning
