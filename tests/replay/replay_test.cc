// `weft replay`. A replay that is itself recorded shows which calls it made.
#include <dlfcn.h>
#include <weft.h>
#include <weft/abi/profiler.h>

#include "gpu/emulator/emulator.h"
#include "replay/jobs.h"

namespace weft::test {
namespace {

using testing::ContainsRegex;

class Replay : public RecordingTest {
 protected:
  std::string expect_right(const std::string& before = "") const {
    const Outcome outcome =
        shell("NCCL_PROFILER_PLUGIN=record WEFT_OUTPUT_DIR=again " + before + " weft replay job");
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_THAT(outcome.output, HasSubstr("# Wrong results : 0 OK"));
    return outcome.output;
  }

  // The replay's own communicator is its first.
  Lines replayed_calls_of(int rank) const {
    const recorded::Job job = read_folder(folder_ / "again");
    for (const auto& process : job.processes) process->seats.front().name = "crew";
    Lines lines = calls_of(job, rank);
    std::erase_if(lines, [](const std::string& line) { return line.starts_with("crew: "); });
    return lines;
  }

  void expect_refusal(const std::string& script, const char* cause) const {
    const Outcome outcome = shell(script);
    EXPECT_EQ(outcome.status, 2) << script;
    EXPECT_THAT(outcome.output, HasSubstr(cause));
  }
};

TEST_F(Replay, MakesTheSameCallsInTheSameGroups) {
  copy_sample();
  const std::string output = expect_right();
  for (int rank = 0; rank < 3; ++rank)
    EXPECT_EQ(replayed_calls_of(rank), calls_of(read_folder(SAMPLE), rank));
  EXPECT_THAT(output, ContainsRegex("Broadcast +2 +40 +1 +[0-9.]+ +[0-9.]+ +[0-9.]+ +0  pair"));
  EXPECT_THAT(output, ContainsRegex("SendRecv +3 +100-102 +3 "));
  EXPECT_THAT(output, ContainsRegex("ms recorded, .* ms replayed, ratio .*, in 19 operations"));
  EXPECT_THAT(output, Not(AnyOf(HasSubstr("Left out"), HasSubstr("Made earlier"), HasSubstr("weft: "))));
}

TEST_F(Replay, ObeysATunerAndANetPluginUnderALauncher) {
  copy_sample();
  rewrite(folder_ / "table.csv", "allreduce,0,1G,tree,simple,-1,-1,-1\n");
  expect_right(
      "NCCL_TUNER_PLUGIN=table NCCL_TUNER_CONFIG_FILE=table.csv NCCL_SHM_DISABLE=1 NCCL_NET=Socket weft run "
      "-n 3");
  const recorded::Job job = read_folder(folder_ / "again");
  Lines schedules;
  for (const recorded::Call& call : job.processes.at(0)->calls) {
    if (call.seat->name == "grown" && call.schedule != nullptr) schedules.push_back(*call.schedule);
  }
  EXPECT_THAT(schedules, ElementsAre("Tree/Simple"));
}

TEST_F(Replay, RunsOnGpus) {
  copy_sample();
  expect_right("WEFT_DEVICE=hip EMULATED_GPUS=3 WEFT_PLUGIN_PATH='" +
               emulator::file().parent_path().string() + "'");
}

TEST_F(Replay, NamesAWrongResultAndFails) {
  run(job_of(2), [](Rank& self) { ok(sum(self.comm, 1000)); });
  const Outcome outcome = shell("export ASAN_OPTIONS=verify_asan_link_order=0; cp '" FAULTY_LIBRARY
                                "' faulty.so; LD_PRELOAD=./faulty.so weft replay job");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("rank 1: wrong result of call 0 of"), HasSubstr("1 FAILED")));
}

TEST_F(Replay, BringsForwardWhatStreamsLetOverlap) {
  run(job_of(2), [](Rank& self) {
    std::vector<char> sent(4 << 20);
    std::vector<char> received(sent.size());
    weftStream_t stream = nullptr;
    ok(weftStreamCreate(&stream));
    ok(ncclSend(sent.data(), sent.size(), ncclChar, 1 - self.rank, self.comm, stream));
    ok(ncclRecv(received.data(), received.size(), ncclChar, 1 - self.rank, self.comm, nullptr));
    ok(weftStreamDestroy(stream));
  });
  EXPECT_THAT(expect_right(), HasSubstr("# Made earlier  : 1 calls"));
}

TEST_F(Replay, GivesEachRankOfOneThreadAProcess) {
  launch(job_of(1), [](Rank&) {
    ncclComm_t comms[2] = {};
    int numbers[2][2] = {};
    ok(ncclCommInitAll(comms, 2, nullptr));
    ok(ncclGroupStart());
    for (const int rank : {0, 1}) {
      ok(ncclSend(&numbers[rank][0], 1, ncclInt32, rank, comms[rank], nullptr));
      ok(ncclRecv(&numbers[rank][1], 1, ncclInt32, rank, comms[rank], nullptr));
      ok(weftBarrier(comms[rank], nullptr));
    }
    ok(ncclGroupEnd());
    for (ncclComm_t comm : comms) ok(ncclCommDestroy(comm));
  });
  expect_right();
  EXPECT_EQ(replayed_calls_of(1), calls_of(read_folder(files_), 1));
}

TEST_F(Replay, FollowsAJobThroughADeathAndAShrink) {
  Job job = job_of(3);
  job.killed = {1};
  run(job, [](Rank& self) {
    ok(sum(self.comm, 5));
    self.meet();
    if (self.rank == 1) self.die();
    EXPECT_EQ(sum(self.comm, 6), ncclRemoteError);
    int lost = 1;
    ncclComm_t rest = nullptr;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.commName = kHostileName;
    ok(ncclCommShrink(self.comm, &lost, 1, &rest, &config, NCCL_SHRINK_ABORT));
    ok(sum(rest, 7));
    ok(ncclCommDestroy(rest));
  });
  const std::string output = expect_right();
  EXPECT_THAT(output, ContainsRegex("# In the job    : rank 1 of .*call 1"));
  EXPECT_THAT(output, AllOf(HasSubstr("0  tp \"0\"\\é</script>/../  [2J\n"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(replayed_calls_of(2), AllOf(Contains(": Shrink"), Contains(HasSubstr("count 7")),
                                          Not(Contains(HasSubstr("count 6")))));
}

TEST_F(Replay, StandsInForRanksWhoseFilesAreCutShortOrGone) {
  copy_sample();
  const std::vector<fs::path> files = files_in(files_);
  fs::resize_file(files[0], 700);
  fs::remove(files[1]);
  EXPECT_THAT(expect_right(), AllOf(HasSubstr(files[0].filename().string() + ": it is cut short"),
                                    HasSubstr("has no recording of rank 1")));
  EXPECT_THAT(replayed_calls_of(1), Contains(HasSubstr("grown: AllReduce(count 4")));
}

TEST_F(Replay, SaysWhichCallsItLeavesOut) {
  run(job_of(2), [](Rank& self) {
    ncclWaitSignalDesc_t from{.opCnt = 1, .peer = 1 - self.rank};
    ok(ncclSignal(from.peer, 0, 0, 0, self.comm, nullptr));
    ok(ncclWaitSignal(1, &from, self.comm, nullptr));
  });
  EXPECT_THAT(expect_right(), HasSubstr("# Left out      : 2 Signal, 2 WaitSignal"));
}

// This process plays NCCL, which has neither whole calls nor operators to tell.
TEST_F(Replay, TakesWhatNcclsOwnEventsGave) {
  launch(job_of(2), [](Rank& self) {
    const auto* table =
        static_cast<ncclProfiler_v5_t*>(dlsym(dlopen(RECORD_PLUGIN, RTLD_NOW), "ncclProfiler_v5"));
    void* context = nullptr;
    void* event = nullptr;
    int mask = 0;
    ok(table->init(&context, 42, &mask, "in nccl", 1, 2, self.rank, nullptr));
    ncclProfilerEventDescr_v5_t call{.type = ncclProfileColl};
    call.coll = {.func = "AllReduce",
                 .recvBuff = &mask,
                 .count = 64,
                 .datatype = "ncclFloat16",
                 .algo = "RING",
                 .proto = "LL"};
    ok(table->startEvent(context, &event, &call));
    ok(table->stopEvent(event));
    ok(table->finalize(context));
  });
  expect_right();
  EXPECT_THAT(
      replayed_calls_of(1),
      ElementsAre("in nccl: Init", "in nccl: AllReduce(count 64, ncclFloat16, ncclSum)", "in nccl: Destroy"));
}

TEST_F(Replay, RefusesWhatItCannotRun) {
  expect_refusal("weft replay job", "job: it does not exist");
  expect_refusal("weft replay .", "NCCL_PROFILER_PLUGIN=record");
  copy_sample();
  expect_refusal("weft run -n 2 weft replay job", "the recording has 3 ranks, but the launcher started 2");

  const uint64_t recorded_count = 1000;
  for (const fs::path& file : files_in(files_)) {
    std::string content = content_of(file);
    const size_t at = content.find(std::string_view(reinterpret_cast<const char*>(&recorded_count), 8));
    rewrite(file, content.replace(at, 8, 8, '\xff'));
  }
  expect_refusal("weft replay job", "GiB of memory");
}

TEST_F(Replay, FailsIfItsRanksSeeDifferentFiles) {
  copy_sample();
  const Outcome outcome = shell(
      "cp -r job job0; cp -r job job1; cp -r job job2; truncate -s 900 job2/*; "
      "weft run -n 3 bash -c 'exec weft replay job$RANK'");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, HasSubstr("the ranks have read different recordings"));
}

}  // namespace
}  // namespace weft::test
