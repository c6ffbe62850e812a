// The real command, on what real ranks wrote.
#include <nlohmann/json.hpp>

#include "report/fixture.h"

namespace weft::test {
namespace {

class Command : public ReportTest {
 protected:
  // Four ranks of late_rank write to the folder `out`.
  Outcome run_job(const std::string& profilers, const std::string& arguments) const {
    return shell("NCCL_PROFILER_PLUGIN=" + profilers +
                 " WEFT_OUTPUT_DIR=out weft run -n 4 --keep-going '" LATE_RANK "' " + arguments);
  }
};

TEST_F(Command, NamesTheDelayedRankFirstAndKeepsANameAsText) {
  const std::string name = R"(tp "0"\é</script>)";
  const Outcome job = run_job("trace", "2 200 '" + name + "'");
  ASSERT_EQ(job.status, 0) << job.output;
  const Outcome report = shell("weft report out");
  ASSERT_EQ(report.status, 0) << report.output;
  EXPECT_THAT(report.output, AllOf(StartsWith("Held up by rank 2"), Not(HasSubstr("weft: "))));

  const cli::report::Lateness lateness = cli::report::investigate(folder_ / "out").lateness;
  EXPECT_LT(lateness.ranks[0].own, lateness.end - lateness.start);

  EXPECT_THAT(read("out/report.html"),
              AllOf(HasSubstr(R"(tp &quot;0&quot;\é&lt;/script&gt;)"), Not(HasSubstr("</script"))));
  const auto trace = nlohmann::json::parse(read("out/report.trace.json"));
  size_t gathers = 0;
  for (const nlohmann::json& event : trace.at("traceEvents"))
    gathers +=
        event.at("name") == "AllGather" && event.at("args").at("comm") == name && event.contains("bind_id");
  EXPECT_EQ(gathers, 4 * 200);
  EXPECT_THAT(read("out/report.trace.json"), Not(HasSubstr("dropped")));
  EXPECT_EQ(shell("weft report out").output, report.output) << "its own files are no input";
}

TEST_F(Command, NamesTheCallAtWhichRanksDifferFromRecordingsAlone) {
  EXPECT_NE(run_job("record", "3 5 pair differs").status, 0);
  const Outcome report = shell("weft report out");
  EXPECT_EQ(report.status, 0);
  EXPECT_THAT(report.lines().at(0), HasSubstr("'world' disagree on the op of call 5"));
  EXPECT_THAT(read("out/report.html"), HasSubstr(report.lines().at(0)));
}

TEST_F(Command, NamesAKilledRankAndStillUsesTheTraces) {
  EXPECT_NE(run_job("trace,record", "1 40 pair dies").status, 0);
  const Outcome report = shell("weft report out");
  EXPECT_EQ(report.status, 0);
  EXPECT_THAT(report.lines().at(0), StartsWith("Rank 1 of communicator 'world' is missing from call 40"))
      << report.output;
  EXPECT_THAT(report.output, HasSubstr("AllReduce         4"));
}

TEST_F(Command, DoesNotMixTheTracesOfOneJobWithTheRecordingsOfAnother) {
  ASSERT_EQ(run_job("trace,record", "0 1 pair").status, 0);
  EXPECT_THAT(shell("weft report out").output,
              AllOf(HasSubstr("agree on every call in 4 recordings"), Not(HasSubstr("weft: "))));
  ASSERT_EQ(run_job("trace", "0 1 pair").status, 0);
  EXPECT_THAT(shell("weft report out").output,
              AllOf(HasSubstr(".weftrec is from another job"), Not(HasSubstr("agree"))));
  ASSERT_EQ(run_job("record", "0 1 pair").status, 0);
  EXPECT_THAT(shell("weft report out").output, AllOf(HasSubstr("agree"), Not(HasSubstr("AllReduce"))));
}

TEST_F(Command, DoesNotVouchForCallsThatWereNotRecorded) {
  ASSERT_EQ(run_job("record", "0 1 pair").status, 0);
  EXPECT_THAT(shell("weft report out").output, HasSubstr("4 recordings, and none is missing"));
  EXPECT_THAT(shell("set -- out/*.weftrec; truncate -s -1 $1; weft report out").output,
              HasSubstr("4 recordings, but part of the job is not in them"));
  EXPECT_THAT(shell("set -- out/*.weftrec; rm $1; weft report out").output,
              HasSubstr("3 recordings, but part of the job is not in them"));
}

TEST_F(Command, SaysWhyATraceMayHaveNoCall) {
  ASSERT_EQ(run_job("trace", "0 1 pair").status, 0);
  EXPECT_THAT(shell("set -- out/*.json; sed -i '2c]}' $1; sed -i '3,$d' $1; weft report out").output,
              HasSubstr(".json ends before its first call, as after an early crash"));
}

TEST_F(Command, TellsTheRanksOfOneProcessApart) {
  const Outcome job = shell("NCCL_PROFILER_PLUGIN=trace weft bench sendrecv --ranks 4 -t 2 -b 1K -e 1K -n 3");
  ASSERT_EQ(job.status, 0) << job.output;
  const Findings findings = investigate();
  EXPECT_THAT(findings.notes, IsEmpty());
  EXPECT_EQ(findings.job.members.size(), 4);
  EXPECT_LT(findings.job.traces.size(), 4);
  for (const cli::report::Operation& operation : findings.job.operations)
    EXPECT_EQ(operation.size(), operation.front().collective == cli::report::kSendRecv ? 2 : 4);
}

TEST_F(Command, KeepsNamesFromSteeringTheTerminal) {
  Simulation(folder_, {.machines = {{R"(a\u001b[2J\nb)"}, {}}}).take_steps(20, 0);
  EXPECT_THAT(shell("weft report .").output,
              AllOf(HasSubstr("Rank 0 (a [2J b, pid 7)"), Not(HasSubstr("\x1b"))));
}

TEST_F(Command, WritesElsewhereOnRequestThoughNobodyReadsTheSummary) {
  Simulation(folder_ / "out", {}).take_steps(1, 0);
  EXPECT_EQ(shell("weft report out -o new/folder | true; ls new/folder; ls out | wc -l").output,
            "report.html\nreport.trace.json\n4\n");
}

TEST_F(Command, LeavesNoHalfWrittenFile) {
  Simulation(folder_ / "out", {}).take_steps(100, 0);
  const Outcome outcome = shell("trap '' XFSZ; ulimit -f 40; weft report out -o full");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, StartsWith("Held up by rank 0"));
  EXPECT_THAT(outcome.output, HasSubstr("cannot write 'full/report.trace.json': File too large"));
  EXPECT_EQ(shell("ls full").output, "report.html\n");
}

TEST_F(Command, SaysHowToGetTraces) {
  const Outcome empty = shell("weft report .");
  EXPECT_EQ(empty.status, 1);
  EXPECT_THAT(empty.output, HasSubstr("NCCL_PROFILER_PLUGIN=trace"));
  const Outcome missing = shell("weft report nowhere");
  EXPECT_EQ(missing.status, 2);
  EXPECT_EQ(missing.output, "weft: cannot read the folder 'nowhere': No such file or directory\n");
}

}  // namespace
}  // namespace weft::test
