// `weft tune`: its statistics on made-up times, and the command on real ranks under a virtual clock.
#include <random>

#include "cli/shell.h"
#include "tune/contest.h"
#include "tune/rows.h"

namespace weft::test {
namespace {

using cli::tuning::Contest;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

// On a machine whose speed drifts, where each time is off by up to 4% and one in ten is disturbed.
Contest noisy_contest(const std::vector<double>& true_times, unsigned seed) {
  std::minstd_rand random(seed);
  const auto fraction = [&] { return random() % 1000 / 1000.0; };
  double drift = 1;
  return {{.contenders = true_times.size()}, 21, [&](size_t contender) {
            drift *= 0.997 + 0.006 * fraction();
            const double disturbance = fraction() < 0.1 ? 3 : 1;
            return true_times[contender] * drift * disturbance * (0.96 + 0.08 * fraction());
          }};
}

TEST(TuningContest, FindsNoGainInNoise) {
  for (unsigned seed = 1; seed <= 50; ++seed)
    EXPECT_EQ(noisy_contest(std::vector(15, 10.0), seed).winner(), std::nullopt) << seed;
}

TEST(TuningContest, EndsWithinFivePercentOfTheBest) {
  const std::vector<double> times{10, 30, 9.5, 8, 12, 8.1, 8.6, 100};
  for (unsigned seed = 1; seed <= 50; ++seed)
    EXPECT_LE(times[noisy_contest(times, seed).winner().value_or(0)], 8 * 1.05) << seed;
}

TEST(TuningContest, DropsTheSlowAndKeepsAFavouriteThatIsAsGood) {
  const std::vector<double> times{10, 8, 8.05, 9, 50};
  std::vector<int> timed(times.size());
  const Contest contest({.contenders = times.size()}, 21, [&](size_t i) { return ++timed[i], times[i]; });
  EXPECT_THAT(timed, ElementsAre(21, 21, 21, 21, 2));
  EXPECT_EQ(contest.winner(), 1);
  EXPECT_EQ(contest.winner(2), 2);
  EXPECT_EQ(contest.winner(3), 1);
}

TEST(TuningRows, ReachHalfwayToTheNextSizeAndMerge) {
  using cli::tuning::Choice;
  const Choice own{schedule::Algorithm::one_shot, schedule::Protocol::simple};
  const Choice ring{schedule::Algorithm::ring, schedule::Protocol::ll128};
  const std::vector<cli::tuning::Finding> findings{
      {"AllReduce", 100, own, ring},  {"AllReduce", 400, own, ring},       {"AllReduce", 900, own},
      {"AllReduce", 1600, own, ring}, {"AllReduce", 1'000'000, own, ring}, {"Reduce", 2'000'002, ring, own}};
  EXPECT_THAT(cli::tuning::table_rows(findings, 2, 8),
              ElementsAre("allreduce,51,600,ring,ll128,-1,2,8", "allreduce,1201,3200,ring,ll128,-1,2,8",
                          "allreduce,500001,2000000,ring,ll128,-1,2,8",
                          "reduce,1000002,4000004,collnet_direct,simple,-1,2,8"));
}

class Tune : public ShellTest {
 protected:
  // In the script, `tune` is `weft tune` on 2 ranks under the virtual clock.
  Outcome with_virtual_clock(const std::string& script) const {
    return shell("cp '" VIRTUAL_CLOCK R"(' clock.so
      export ASAN_OPTIONS=verify_asan_link_order=0
      tune() { weft run -n 2 sh -c 'LD_PRELOAD=./clock.so NCCL_HOSTID=$((RANK * APART)) exec "$@"' - weft tune --rounds 9 "$@"; }
      export APART=0
    )" + script);
  }
};

TEST_F(Tune, WritesATableOfTheGainsAndMeasuresThemAgain) {
  const Outcome run = with_virtual_clock("echo before >nccl_tuner.conf; tune all_reduce -b 256 -e 16K -f 4");
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_THAT(run.output, ContainsRegex("2/4 AllReduce +1024 .* Tree/LL "));
  EXPECT_THAT(run.output, HasSubstr("Within 5% of the best forced choice at 4 of 4 sizes"));
  EXPECT_THAT(run.output, HasSubstr("Gain: +41.4% as the geometric mean, and +100.0% at most"));
  EXPECT_THAT(run.output, Not(HasSubstr("WARN")));
  const std::string table = shell("cat nccl_tuner.conf").output;
  EXPECT_THAT(table, ContainsRegex("^# Measured by weft tune .* on .* UTC\n# 2 ranks on 1 machine: "));
  EXPECT_THAT(table, EndsWith("nRanks\nallreduce,513,8192,tree,ll,-1,1,2\n"));
  EXPECT_EQ(shell("cat nccl_tuner.conf.old; ls").output,
            "before\nclock.so\nnccl_tuner.conf\nnccl_tuner.conf.old\n");
}

TEST_F(Tune, CountsMachinesAsATunerDoes) {
  const Outcome run = with_virtual_clock("APART=1 tune all_reduce -b 1K -e 1K --output t && cat t");
  EXPECT_THAT(run.output, EndsWith("nRanks\nallreduce,513,2048,tree,ll,-1,2,2\n"));
}

TEST_F(Tune, OffersOnlyWhatTheSettingsAllow) {
  const Outcome run = with_virtual_clock("NCCL_ALGO=^Tree tune all_reduce -b 1K -e 1K --output t && cat t");
  EXPECT_THAT(run.output, HasSubstr("# NCCL_ALGO=^Tree\n"));
  EXPECT_THAT(run.output, EndsWith("nRanks\n"));
}

TEST_F(Tune, TakesItsSizesFromARecording) {
  const Outcome run = with_virtual_clock(R"(
    mkdir job
    NCCL_PROFILER_PLUGIN=record WEFT_OUTPUT_DIR=job weft bench all_reduce --ranks 2 -b 3000 -e 3000 >/dev/null
    tune --recording job --output t && cat t)");
  EXPECT_THAT(run.output, ContainsRegex("AllReduce +3000 "));
  EXPECT_THAT(run.output, EndsWith("nRanks\nallreduce,1501,6000,tree,ll,-1,1,2\n"));
}

TEST_F(Tune, StartsItsOwnRanksAndCoversEveryCollective) {
  const Outcome run = shell("NCCL_ALGO=Ring NCCL_PROTO=LL,Simple weft tune --ranks 2 -b 64 -e 64 --rounds 9");
  ASSERT_EQ(run.status, 0) << run.output;
  for (const char* name : {"AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce"})
    EXPECT_THAT(run.output, ContainsRegex(std::string("/5 ") + name + " +64 "));
}

TEST_F(Tune, RefusesBadFlagsBeforeItMeasures) {
  for (const auto& [flags, message] : std::initializer_list<std::pair<std::string, const char*>>{
           {"alltoall", "alltoall has only one schedule"},
           {"--ranks 1", "one rank has nothing to tune"},
           {"-b 2M -e 1M", "is above the last"},
           {"-e 0", "an empty call has nothing to tune"},
           {"-d all", "-d takes only one"},
           {"--rounds 3", "--rounds"},
           {"--output .", "is not a plain file"},
           {"--output gone/t", "gone/t"},
           {"--recording .", "holds no recording"},
           {"--recording . -e 1M", "excludes"},
       }) {
    const Outcome run = shell("weft tune " + flags);
    EXPECT_NE(run.status, 0) << flags;
    EXPECT_THAT(run.lines(), ElementsAre(HasSubstr(message)));
  }
  EXPECT_EQ(shell("ls").output, "");
}

}  // namespace
}  // namespace weft::test
