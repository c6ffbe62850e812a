// Jobs that go wrong, and what their recordings say.
#include <algorithm>

#include "replay/jobs.h"
#include "support/process.h"

namespace weft::test {
namespace {

class Divergence : public RecordingTest {
 protected:
  recorded::Divergence first() const {
    const std::vector<recorded::Divergence> all = recorded::find_divergences(read_folder(files_));
    return all.empty() ? recorded::Divergence{} : all.front();
  }

  bool ranks_stand_in_calls(size_t ranks) const {
    const recorded::Job job = read_folder(files_);
    const auto stands = [](const auto& process) { return !process->calls.back().result; };
    return std::count_if(job.processes.begin(), job.processes.end(), stands) == static_cast<ptrdiff_t>(ranks);
  }
};

TEST_F(Divergence, NamesTheRankAndTheFieldThatDiffer) {
  run(job_of(3), [](Rank& self) {
    ok(sum(self.comm, 5));
    self.meet();
    EXPECT_NE(sum(self.comm, 8, ncclInt32, self.rank == 1 ? ncclMax : ncclSum), ncclSuccess);
  });
  EXPECT_THAT(first().headline, HasSubstr("disagree on the op of call 1: rank 1 against the rest"));
  EXPECT_THAT(first().ranks_at_fault, ElementsAre(1));
  EXPECT_THAT(first().details, Contains(HasSubstr("rank 1: AllReduce(count 8, ncclInt32, ncclMax)")));
}

TEST_F(Divergence, NamesTheFirstCallThatAKilledRankDidNotMake) {
  Job job = job_of(3);
  job.killed = {2};
  run(job, [&](Rank& self) {
    for (int i = 0; i < 20; ++i) ok(sum(self.comm, 5));
    self.meet();
    if (self.rank == 2) {
      EXPECT_TRUE(eventually([&] { return ranks_stand_in_calls(2); }));
      self.die();
    }
    EXPECT_EQ(sum(self.comm, 7), ncclRemoteError);
  });
  EXPECT_THAT(read_folder(files_).warnings, IsEmpty());
  EXPECT_THAT(first().headline,
              AllOf(HasSubstr("rank 2 of"), HasSubstr("is missing from call 20, AllReduce(count 7")));
}

TEST_F(Divergence, NamesAKilledRankAlsoIfItsPeersWereRefusedTheirNextCall) {
  Job job = job_of(3);
  job.killed = {1};
  run(job, [](Rank& self) {
    ok(sum(self.comm, 5));
    self.meet();
    if (self.rank == 1) self.die();
    ncclResult_t state = ncclSuccess;
    EXPECT_TRUE(eventually([&] { return ncclCommGetAsyncError(self.comm, &state), state != ncclSuccess; }));
    EXPECT_EQ(sum(self.comm, 7), ncclRemoteError);
  });
  EXPECT_THAT(first().ranks_at_fault, ElementsAre(1));
  EXPECT_THAT(first().headline, AllOf(HasSubstr("rank 1 of"), HasSubstr("call 1")));
}

// Rank 0 waits for rank 1, which waits elsewhere for rank 2, which is in no call.
TEST_F(Divergence, PutsTheCauseOfAHangBeforeItsEffects) {
  run(job_of(3), [&](Rank& self) {
    ncclComm_t left = split(self.comm, self.rank < 2 ? 0 : NCCL_SPLIT_NOCOLOR, 0, "left");
    ncclComm_t right = split(self.comm, self.rank > 0 ? 0 : NCCL_SPLIT_NOCOLOR, 0, "right");
    char byte = 0;
    self.meet();
    if (self.rank == 1) ok(ncclRecv(&byte, 1, ncclChar, 1, right, nullptr));
    if (self.rank < 2) ok(sum(left, 3));
    if (self.rank == 2) {
      EXPECT_TRUE(eventually([&] { return ranks_stand_in_calls(2); }));
      const std::vector<recorded::Divergence> all = recorded::find_divergences(read_folder(files_));
      ok(ncclSend(&byte, 1, ncclChar, 0, right, nullptr));
      ASSERT_EQ(all.size(), 2);
      EXPECT_THAT(all[0].headline, HasSubstr("rank 1 of communicator 'right' is missing from transfer 0"));
      EXPECT_THAT(all[0].details, Contains(HasSubstr("rank 1 is rank 2 of the job")));
      EXPECT_THAT(all[1].headline, HasSubstr("rank 1 of communicator 'left' is missing from call 0"));
      EXPECT_THAT(all[1].details, Contains(HasSubstr("it stood in Recv")));
    }
    ok(ncclCommDestroy(left));
    ok(ncclCommDestroy(right));
  });
  EXPECT_EQ(first().headline, "");
}

}  // namespace
}  // namespace weft::test
