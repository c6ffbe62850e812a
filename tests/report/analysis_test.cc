// What the report makes of simulated jobs, against what truly happened in them.
#include <nlohmann/json.hpp>
#include <set>

#include "report/fixture.h"

namespace weft::test {
namespace {

using Lateness = ReportTest;
using Clocks = ReportTest;
using Costs = ReportTest;
using MergedTrace = ReportTest;

std::vector<Machine> skewed_machines() {
  return {{"a"}, {"b", 3 * kSecond, 80e-6}, {"c", -40 * kMillisecond, -50e-6}, {"d", 7 * kMillisecond}};
}

TEST_F(Lateness, SaysWhoIsLastHowOftenAndByHowMuch) {
  Simulation(folder_, {}).take_steps(40, 2);
  const Findings findings = investigate();
  EXPECT_THAT(findings.notes, IsEmpty());
  const auto& ranks = findings.lateness.ranks;
  EXPECT_EQ(ranks[0].member, 2);
  EXPECT_EQ(ranks[0].times_last, 40);
  EXPECT_EQ(ranks[0].margin, 5 * kMillisecond);
  EXPECT_EQ(ranks[0].own, 200 * kMillisecond);
  EXPECT_EQ(ranks[0].waited, 0);
  EXPECT_EQ(ranks[1].own, 0);
  EXPECT_EQ(ranks[1].waited, 200 * kMillisecond);
  EXPECT_EQ(verdict(), "Held up by rank 2");
  EXPECT_THAT(summarize(findings)[1],
              HasSubstr("arrives last at 40 of its 40 operations, typically by 5.00 ms"));
}

TEST_F(Lateness, NeedsOnlyFourStepsOfASteadyDelay) {
  Simulation(folder_, {}).take_steps(3, 2);
  EXPECT_EQ(verdict(), "No rank is late as a rule");
  Simulation(folder_, {}).take_steps(4, 2);
  EXPECT_EQ(verdict(), "Held up by rank 2");
}

TEST_F(Lateness, DoesNotBlameARankThatOnlyWaitedForTheLateOne) {
  {
    Simulation job(folder_, {.jitter = 10 * kMicrosecond});
    const int tensor[] = {job.split("tp", {0, 1}), job.split("tp", {2, 3})};
    const int data[] = {job.split("dp", {0, 2}), job.split("dp", {1, 3})};
    for (int step = 0; step < 30; ++step) {
      job.compute(kMillisecond);
      job.delay(3, 5 * kMillisecond);
      for (const int communicator : tensor) job.collective(communicator, "AllGather", 1024);
      for (const int communicator : data) job.collective(communicator, "AllReduce", 1024);
    }
  }
  const std::vector<std::string> lines = summarize(investigate());
  EXPECT_EQ(lines[0], "Held up by rank 3");
  EXPECT_EQ(lines[2], "  Rank 2 is late too, but only from waiting for rank 3 in earlier calls.");
}

TEST_F(Lateness, CountsADelayOnceThoughItShowsOnTwoCommunicators) {
  {
    Simulation job(folder_, {});
    const int pairs[] = {job.split("tp", {0, 1}), job.split("tp", {2, 3})};
    for (int step = 0; step < 10; ++step) {
      job.delay(2, 5 * kMillisecond);
      for (const int pair : pairs) job.collective(pair, "AllGather", 1024);
      job.collective(Simulation::kWorld, "AllReduce", 1024);
    }
  }
  const auto ranks = investigate().lateness.ranks;
  EXPECT_EQ(ranks[0].own, 50 * kMillisecond);
  EXPECT_EQ(ranks[0].inherited, 0);
  EXPECT_EQ(ranks[3].own, 0);
  EXPECT_EQ(ranks[3].inherited, 50 * kMillisecond);
}

TEST_F(Lateness, DoesNotPileUpWhileASenderRunsAhead) {
  {
    Simulation job(folder_, {.machines = {{}, {}}, .buffers_sends = true});
    for (int step = 0; step < 20; ++step) {
      job.delay(1, 5 * kMillisecond);
      job.send(0, 1, 8);
    }
  }
  const auto late = investigate().lateness.ranks[0];
  EXPECT_EQ(late.member, 1);
  EXPECT_EQ(late.own, 100 * kMillisecond);
  EXPECT_LT(late.inherited, kMillisecond);
}

TEST_F(Lateness, FindsTheSlowStageOfAPipelineWithOrWithoutIds) {
  for (const bool under_nccl : {false, true}) {
    {
      Simulation job(folder_,
                     {.machines = skewed_machines(), .jitter = 10 * kMicrosecond, .under_nccl = under_nccl});
      for (int step = 0; step < 30; ++step) {
        job.delay(1, 5 * kMillisecond);
        for (int stage = 0; stage < 3; ++stage) job.send(stage, stage + 1, 4096);
        for (int stage = 3; stage > 0; --stage) job.send(stage, stage - 1, 4096);
        job.collective(Simulation::kWorld, "AllReduce", 8);
        job.collective(Simulation::kWorld, "AllGather", 8);
      }
    }
    EXPECT_EQ(investigate().job.operations.size(), 30 * 8);
    EXPECT_EQ(verdict(), "Held up by rank 1");
  }
}

TEST_F(Lateness, NamesSeveralRanksInTheOrderOfTheirDelays) {
  {
    Simulation job(folder_, {.machines = std::vector<Machine>(8)});
    for (int step = 0; step < 30; ++step) {
      job.delay(1, 2 * kMillisecond);
      job.take_steps(1, 6);
    }
  }
  EXPECT_EQ(verdict(), "Held up by rank 6 and rank 1");
}

TEST_F(Lateness, BlamesNobodyForJitter) {
  for (int run = 1; run <= 10; ++run) {
    const auto folder = folder_ / std::to_string(run);
    Simulation(folder, {.run = run, .jitter = 3 * kMillisecond}).take_steps(8 * run, 0, 0);
    EXPECT_EQ(summarize(cli::report::investigate(folder))[0], "No rank is late as a rule") << "run " << run;
  }
}

TEST_F(Lateness, TellsOneLongDelayFromAHabit) {
  {
    Simulation job(folder_, {.jitter = 100 * kMicrosecond});
    job.take_steps(20, 0, 0);
    job.take_steps(1, 1, 2 * kSecond);
    job.take_steps(20, 0, 0);
  }
  const std::vector<std::string> lines = summarize(investigate());
  EXPECT_EQ(lines[0], "No rank is late as a rule");
  EXPECT_THAT(lines[1], HasSubstr("rank 1 (node, pid 7): 2.00 s, before AllReduce of 1 KiB on 'world'"));
}

TEST_F(Lateness, NeedsTwoRanks) {
  Simulation(folder_, {.machines = {{}}}).take_steps(3, 0);
  EXPECT_THAT(verdict(), HasSubstr("arrivals cannot be compared"));
}

TEST_F(Clocks, OffsetAndDriftAreTakenOut) {
  Simulation(folder_, {.machines = skewed_machines(), .jitter = 5 * kMicrosecond}).take_steps(400, 2);
  const Findings findings = investigate();
  ASSERT_EQ(findings.clocks.size(), 4);
  for (size_t index = 0; index < 4; ++index) {
    const Machine machine = skewed_machines()[index];
    const cli::report::Offset& offset = findings.clocks[index].offset;
    EXPECT_NEAR(offset.at(findings.lateness.start + machine.ahead), machine.ahead, 5 * kMicrosecond);
    EXPECT_NEAR(offset.drift(), machine.drift, 1e-6);
  }
  EXPECT_EQ(verdict(), "Held up by rank 2");
  EXPECT_NEAR(findings.lateness.ranks[0].margin, 5 * kMillisecond, 10 * kMicrosecond);
}

TEST_F(Clocks, AreTiedThroughOtherMachines) {
  {
    Simulation job(folder_, {.machines = {{"a"}, {"b", kSecond}, {"c", -kSecond}, {"d", kSecond}}});
    const int links[] = {job.split("ab", {0, 1}), job.split("bc", {1, 2})};
    for (const int link : links) job.collective(link, "AllReduce", 8);
  }
  const Findings findings = investigate();
  EXPECT_EQ(findings.clocks[2].offset.at(findings.lateness.start), -kSecond);
  EXPECT_THAT(findings.notes, ElementsAre(StartsWith("no operation ties the clock of d to that of a")));
}

TEST_F(Clocks, OfOneMachineArePartedIfTheyContradictEachOther) {
  Simulation(folder_, {.machines = {{"a"}, {"a", 0, 0.01}}}).take_steps(100, 0);
  EXPECT_EQ(investigate().clocks.size(), 2);
  EXPECT_EQ(verdict(), "Held up by rank 0");
}

TEST_F(Costs, LeaveTheWaitOutOfTheBandwidth) {
  {
    Simulation job(folder_, {});
    for (const int64_t bytes : {90'000, 100'000, 110'000, 990'000}) {
      job.delay(0, 4 * kMillisecond);
      job.collective(Simulation::kWorld, "AllReduce", bytes);
    }
    job.collective(Simulation::kWorld, "AllGather", 10'000);
  }
  const auto costs = investigate().costs;
  ASSERT_EQ(costs.size(), 3);
  EXPECT_EQ(costs[0].operations, 3);
  EXPECT_EQ(costs[0].most_bytes, 110'000);
  EXPECT_EQ(costs[0].time, 110'000);
  EXPECT_EQ(costs[0].spent.transfer, 330'000);
  EXPECT_EQ(costs[0].spent.waiting, 9 * kMillisecond);
  EXPECT_DOUBLE_EQ(costs[1].bus_bandwidth, 0.99 * 1.5);
  EXPECT_DOUBLE_EQ(costs[2].bus_bandwidth, 0.5 * 0.75);
}

TEST_F(Costs, AreListedInTheSummaryWithTheLongestFirst) {
  {
    Simulation job(folder_, {});
    job.collective(Simulation::kWorld, "Barrier", 0);
    job.collective(Simulation::kWorld, "AllReduce", 4);
    for (const int64_t bytes : {1'000'000, 1 << 20}) job.collective(Simulation::kWorld, "AllGather", bytes);
  }
  const std::vector<std::string> lines = summarize(investigate());
  EXPECT_THAT(
      std::vector(lines.end() - 4, lines.end() - 1),
      ElementsAre("AllGather         4    ≤ 1 MiB          2   2.07 ms       0%       1.01 ms      0.74",
                  "AllReduce         4        4 B          1   10.0 µs       0%       10.0 µs    <0.001",
                  "Barrier           4        0 B          1   10.0 µs       0%       10.0 µs         -"));
}

TEST_F(MergedTrace, HasEveryRankOnOneAxisWithAnOperationsCallsLinked) {
  Simulation(folder_, {.machines = skewed_machines()}).take_steps(10, 2);
  const auto trace = nlohmann::json::parse(merged_trace(investigate()));
  std::vector<std::string> processes;
  std::set<int> threads;
  std::map<std::string, std::vector<nlohmann::json>> operations;
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    if (event.at("name") == "process_name") processes.push_back(event.at("args").at("name"));
    if (event.at("name") != "AllReduce") continue;
    threads.insert(event.at("tid").get<int>());
    operations[event.at("args").at("id")].push_back(event);
  }
  EXPECT_THAT(processes, ElementsAre("rank 0, a:7", "rank 1, b:7", "rank 2, c:7", "rank 3, d:7"));
  EXPECT_EQ(threads.size(), 4);
  EXPECT_EQ(operations.size(), 10);
  const auto end_of = [](const nlohmann::json& call) {
    return call.at("ts").get<double>() + call.at("dur").get<double>();
  };
  for (const auto& [id, calls] : operations) {
    ASSERT_EQ(calls.size(), 4);
    for (const nlohmann::json& call : calls) {
      EXPECT_NEAR(end_of(call), end_of(calls[0]), 10);
      EXPECT_EQ(call.at("bind_id"), calls[0].at("bind_id"));
      EXPECT_EQ(call.at("flow_out").get<bool>(), call.at("pid") != 3) << "the arrows end at the late rank";
    }
  }
}

}  // namespace
}  // namespace weft::test
