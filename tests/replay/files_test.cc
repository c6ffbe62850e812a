// The sample of version 1, whole and spoiled.
#include "record/format.h"
#include "replay/jobs.h"
#include "replay/workload.h"

namespace weft::test {
namespace {

class Files : public RecordingTest {
 protected:
  Files() { copy_sample(); }

  // The other two files must be used as they are, and cast no blame.
  void expect_warning(const std::string& content, const char* cause) const {
    const fs::path file = files_in(files_)[1];
    rewrite(file, content);
    const recorded::Job job = read_folder(files_);
    EXPECT_THAT(job.warnings, Contains(AllOf(HasSubstr(file), HasSubstr(cause))));
    EXPECT_EQ(job.ranks, 3) << content.size();
    for (const int rank : {0, 2}) EXPECT_EQ(calls_of(job, rank), calls_of(sample_, rank)) << content.size();
    EXPECT_THAT(recorded::find_divergences(job), IsEmpty()) << content.size();
  }

  const recorded::Job sample_ = read_folder(SAMPLE);
  const std::string whole_ = content_of(files_in(SAMPLE)[1]);
};

TEST_F(Files, OfVersion1StayReadable) {
  EXPECT_THAT(sample_.warnings, IsEmpty());
  EXPECT_EQ(sample_.processes.at(0)->host, "node1");
  const Lines expected{": Init",
                       ": AllReduce(count 1000, ncclBfloat16, ncclAvg)",
                       ": Reduce(count 33, ncclFloat64, ncclMax, root 2) in place",
                       ": Broadcast(count 77, ncclInt8, root 1) in place",
                       ": AllGather(count 10, ncclInt32) in place",
                       ": ReduceScatter(count 5, ncclFloat16, ncclProd) in place",
                       ": AlltoAll(count 9, ncclUint64)",
                       ": Gather(count 6, ncclFloat32, root 1)",
                       ": Scatter(count 7, ncclFloat32, root 2)",
                       ": AlltoAllv(ncclInt32) 0 3 6 0 1 2",
                       ": Barrier",
                       ": AllReduce(count 0, ncclInt32, ncclSum)",
                       ": AllReduce(count 12, ncclFloat32, PreMulSum) in place",
                       ": Split",
                       "pair: Init",
                       ": Send(count 100, ncclInt8, peer 1)",
                       "+: Recv(count 102, ncclInt8, peer 2)",
                       "+pair: Broadcast(count 5, ncclInt64, root 0) in place",
                       "pair: Destroy",
                       ": Suspend",
                       ": Resume",
                       ": Shrink",
                       "small: Init",
                       "small: AllReduce(count 3, ncclInt32, ncclSum) in place",
                       ": Broadcast(count 128, ncclUint8, root 0) in place",
                       "small: Grow",
                       "grown: Init",
                       "grown: AllReduce(count 4, ncclInt32, ncclSum) in place",
                       "grown: Finalize",
                       "grown: Destroy",
                       "small: Destroy",
                       ": Destroy"};
  EXPECT_EQ(calls_of(sample_, 0), expected);
}

TEST_F(Files, GiveTheSizesToTune) {
  Lines shapes;
  for (const recorded::Usage& usage : recorded::workload(sample_)) {
    if (usage.collective != "AllGather" && usage.collective != "Broadcast") continue;
    shapes.push_back(std::string(usage.collective) + " " + std::to_string(usage.ranks) + " " +
                     std::to_string(usage.bytes) + " " + std::to_string(usage.calls));
  }
  EXPECT_THAT(shapes,
              ElementsAre("AllGather 3 120 1", "Broadcast 2 40 1", "Broadcast 3 77 1", "Broadcast 3 128 1"));
}

TEST_F(Files, ThatAreCutShortAnywhereAreNamed) {
  for (size_t bytes = 0; bytes < whole_.size(); bytes += 29)
    expect_warning(whole_.substr(0, bytes), "cut short");
}

TEST_F(Files, OfANewerVersionAreNamed) {
  std::string newer = whole_;
  newer[offsetof(recording::Header, version)] = 2;
  expect_warning(newer, "version 2, which is newer");
}

TEST_F(Files, OfAnotherKindAreNamed) { expect_warning("{\"traceEvents\":[]}", "not a recording"); }

TEST_F(Files, WithADamagedEntryAreNamed) {
  std::string damaged = whole_;
  damaged[sizeof(recording::Header) + offsetof(recording::Entry, kind)] = 99;
  expect_warning(damaged, "damaged at byte 128");
}

TEST_F(Files, OfAnEarlierJobAreNamedAndLeftOut) {
  fs::remove_all(files_);
  for (const size_t count : {1, 2}) run(job_of(2), [&](Rank& self) { ok(sum(self.comm, count)); });
  const recorded::Job job = read_folder(files_);
  EXPECT_THAT(job.warnings, ElementsAre(HasSubstr("another job"), HasSubstr("another job")));
  EXPECT_THAT(calls_of(job, 1), Contains(HasSubstr("count 2")));
}

TEST_F(Files, ThatAreThereTwiceCountOnce) {
  rewrite(files_ / "copy.weftrec", whole_);
  const recorded::Job job = read_folder(files_);
  EXPECT_THAT(job.warnings, ElementsAre(HasSubstr("or a copy")));
  EXPECT_EQ(calls_of(job, 1), calls_of(sample_, 1));
}

}  // namespace
}  // namespace weft::test
