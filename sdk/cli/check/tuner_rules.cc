#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "check/common_rules.h"
#include "plugin/tuner.h"

namespace weft::cli::conformance {
namespace {

using plugin::CostTable;

constexpr int kMostChannels = 64;  // NCCL's limit.
constexpr size_t kOfferedChunk = 128 << 10;
constexpr std::array kFunctionNames{"Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce"};
constexpr std::array kJobs{
    plugin::TunerJob{kCommunicatorId, 2, {1, 2, 2}}, plugin::TunerJob{kCommunicatorId, 8, {1, 8, 8}},
    plugin::TunerJob{kCommunicatorId, 3, {2, 1, 2}}, plugin::TunerJob{kCommunicatorId, 256, {32, 8, 8}}};

// The cells that NCCL has for a function, with or without the hardware for CollNet, NVLS and LL128.
CostTable offer(ncclFunc_t function, bool all_hardware) {
  const bool splits = function == ncclFuncAllGather || function == ncclFuncReduceScatter;
  const bool all_reduces = function == ncclFuncAllReduce;
  CostTable costs;
  costs.fill({NCCL_ALGO_PROTO_IGNORE, NCCL_ALGO_PROTO_IGNORE, NCCL_ALGO_PROTO_IGNORE});
  const float ll128 = all_hardware ? 20 : NCCL_ALGO_PROTO_IGNORE;
  costs[NCCL_ALGO_RING] = {30, ll128, 10};
  if (all_reduces) costs[NCCL_ALGO_TREE] = {35, ll128, 15};
  const auto offer_simple = [&](bool offered, int row) {
    if (offered) costs[row][NCCL_PROTO_SIMPLE] = 40.0F + row;
  };
  offer_simple(splits, NCCL_ALGO_PAT);
  for (const int row : {NCCL_ALGO_COLLNET_DIRECT, NCCL_ALGO_NVLS})
    offer_simple(all_hardware && (splits || all_reduces), row);
  for (const int row : {NCCL_ALGO_COLLNET_CHAIN, NCCL_ALGO_NVLS_TREE})
    offer_simple(all_hardware && all_reduces, row);
  return costs;
}

struct Answer {
  std::string question() const {
    return fmt::format("{} of {} bytes among {} ranks", kFunctionNames[function], bytes, ranks);
  }
  std::string choice() const {
    return fmt::format("algorithm {}, protocol {}, {} channels and chunks of {}", row, column, channels,
                       chunk);
  }

  int ranks;
  ncclFunc_t function;
  size_t bytes;
  CostTable offered, costs;
  int channels = 0;
  int row = NCCL_ALGO_UNDEF, column = NCCL_PROTO_UNDEF;  // The lowest of the cells that were offered.
  size_t chunk = kOfferedChunk;
};

template <typename Visit>
void for_each_cell(Visit visit) {
  for (int row = 0; row < NCCL_NUM_ALGORITHMS; ++row) {
    for (int column = 0; column < NCCL_NUM_PROTOCOLS; ++column) visit(row, column);
  }
}

Answer ask(Trial& trial, plugin::Tuner& tuner, Answer answer) {
  std::array<CostTable, 3> tables{CostTable{}, answer.offered, CostTable{}};
  tables[0].fill({1, 1, 1});
  const CostTable margin = tables[2] = tables[0];
  trial.doing("calling getCollInfo");
  answer.channels = tuner.adjust(answer.function, answer.bytes, tables[1], false);
  require(tables[0] == margin && tables[2] == margin, "getCollInfo wrote outside the table for {}",
          answer.question());
  answer.costs = tables[1];

  for_each_cell([&](int row, int column) {
    const float cost = answer.costs[row][column];
    if (answer.offered[row][column] < 0 || cost < 0) return;
    if (answer.row != NCCL_ALGO_UNDEF && cost >= answer.costs[answer.row][answer.column]) return;
    answer.row = row;
    answer.column = column;
  });
  require(answer.row != NCCL_ALGO_UNDEF, "it leaves no algorithm for {}", answer.question());
  trial.doing("calling getChunkSize");
  answer.chunk = tuner.resize(answer.function, answer.bytes, answer.row, answer.column,
                              std::clamp(answer.channels, 1, kMostChannels), answer.chunk);
  return answer;
}

plugin::TunerConstants usual_constants() { return {1, 10, 20}; }

std::unique_ptr<plugin::Tuner> start_tuner(Trial& trial, const plugin::TunerJob& job) {
  plugin::TunerConstants constants = usual_constants();
  const plugin::Table& table = trial.table();
  trial.doing("calling init");
  return plugin::open_tuner(table, job, constants);
}

void finalize_tuner(Trial& trial, std::unique_ptr<plugin::Tuner> tuner) {
  trial.doing("calling finalize");
  tuner.reset();
  require_clean_teardown();
}

// One communicator's life, with every function at sizes from 1 byte to 64 GiB.
std::vector<Answer> interview(Trial& trial, const plugin::TunerJob& job) {
  auto tuner = start_tuner(trial, job);
  std::vector<Answer> answers;
  trial.attempt([&] {
    for (size_t index = 0; index < kFunctionNames.size(); ++index) {
      const auto function = static_cast<ncclFunc_t>(index);
      for (size_t bytes = 1; bytes <= size_t{64} << 30; bytes *= 4) {
        for (const bool all_hardware : {false, true}) {
          answers.push_back(ask(trial, *tuner, {job.ranks, function, bytes, offer(function, all_hardware)}));
        }
      }
    }
  });
  finalize_tuner(trial, std::move(tuner));
  return answers;
}

template <void (*judge)(const Answer&)>
void for_each_answer(Trial& trial) {
  for (const plugin::TunerJob& job : kJobs) {
    for (const Answer& answer : interview(trial, job)) judge(answer);
  }
}

void start_for_each_job(Trial& trial) {
  for (const plugin::TunerJob& job : kJobs) finalize_tuner(trial, start_tuner(trial, job));
}

void check_constants(Trial& trial) {
  for (const plugin::TunerJob& job : kJobs) {
    plugin::TunerConstants constants = usual_constants();
    const plugin::Table& table = trial.table();
    trial.doing("calling init");
    finalize_tuner(trial, plugin::open_tuner(table, job, constants));
    for (const double value :
         std::bit_cast<std::array<double, sizeof constants / sizeof(double)>>(constants)) {
      require(std::isfinite(value) && value >= 0, "init sets a latency or a bandwidth to {}", value);
    }
  }
}

void accept_any(const Answer& /*answer*/) {}

void check_cells(const Answer& answer) {
  for_each_cell([&](int row, int column) {
    const float cost = answer.costs[row][column];
    require(!std::isnan(cost), "it gives NaN as a cost for {}", answer.question());
    require(answer.offered[row][column] >= 0 || cost < 0, "it revives algorithm {} with protocol {} for {}",
            row, column, answer.question());
  });
}

void check_limits(const Answer& answer) {
  require(answer.channels >= 0 && answer.channels <= kMostChannels, "it asks for {} channels for {}",
          answer.channels, answer.question());
  require(answer.chunk > 0, "it asks for chunks of 0 bytes for {}", answer.question());
}

void compare_ranks(Trial& trial) {
  for (const plugin::TunerJob& job : kJobs) {
    const std::vector<Answer> answers = interview(trial, job);
    std::string all;
    for (const Answer& answer : answers) all += answer.choice();
    const std::string digest = std::to_string(std::hash<std::string>()(all));
    if (trial.trade(digest) == digest) continue;
    for (const Answer& answer : answers) {
      const std::string others = trial.trade(answer.choice());
      require(others == answer.choice(), "for {}, one process chose {} and the other {}", answer.question(),
              answer.choice(), others);
    }
  }
}

void interview_on_threads(Trial& trial) {
  trial.table();
  on_threads(trial, [&](int thread) { interview(trial, kJobs[thread % kJobs.size()]); });
}

void repeat_interview(Trial& trial) {
  require_no_leak(trial, [&] { interview(trial, kJobs[0]); });
}

}  // namespace

Suite tuner_suite() {
  return {
      plugin::kTunerKind,
      "NCCL_TUNER_PLUGIN",
      {
          {"init", kWeft, "", kOneProcess, start_for_each_job, "It starts and finalizes for 2 to 256 ranks"},
          {"constants", kContract, "init", kOneProcess, check_constants,
           "Latencies and bandwidths stay finite, and not negative"},
          {"answers", kBoth, "init", kOneProcess, for_each_answer<accept_any>,
           "For each function and size it succeeds, keeps within the table and leaves a choice"},
          {"cells", kContract, "answers", kOneProcess, for_each_answer<check_cells>,
           "Unavailable cells stay so, and no cost is NaN"},
          {"limits", kContract, "answers", kOneProcess, for_each_answer<check_limits>,
           "It asks for at most 64 channels, and for no empty chunk"},
          {"agreement", kBoth, "answers", kTwoProcesses, compare_ranks,
           "Two processes make the same choices"},
          {"concurrency", kBoth, "answers", kOneProcess, interview_on_threads,
           "Four communicators ask at once, each on its own thread"},
          {"leaks", kContract, "answers", kOneProcess, repeat_interview,
           "From init to finalize, no descriptor, thread or memory is left behind"},
          job_rule("agreement"),
      }};
}

}  // namespace weft::cli::conformance
