// The profiler, in real ranks.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include "replay/jobs.h"
#include "support/process.h"

namespace weft::test {
namespace {

constexpr int kCallsOfSeveralSegments = 5000;

class Record : public RecordingTest {
 protected:
  // Runs one rank, and gives the lines that it printed.
  Lines run_logged(const std::function<void()>& prepare, const Body& body) const {
    Job job = job_of(1);
    job.prepare = [&](int) {
      ASSERT_NE(dup2(open((folder_ / "log").c_str(), O_WRONLY | O_CREAT, 0600), STDERR_FILENO), -1);
      prepare();
    };
    run(job, body);
    return Outcome{0, content_of(folder_ / "log")}.lines();
  }

  // Only the calling process sees it. That must have one thread.
  void mount_at_files(const char* kind, const char* options) const {
    fs::create_directory(files_);
    const std::string user = "0 " + std::to_string(getuid()) + " 1";
    const std::string group = "0 " + std::to_string(getgid()) + " 1";
    if (unshare(CLONE_NEWNS) != 0) {
      ASSERT_EQ(unshare(CLONE_NEWUSER | CLONE_NEWNS), 0);
      rewrite("/proc/self/setgroups", "deny");
      rewrite("/proc/self/uid_map", user);
      rewrite("/proc/self/gid_map", group);
    }
    ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    ASSERT_EQ(mount(kind, files_.c_str(), kind, 0, options), 0);
  }

  static void limit_file_size(rlim_t bytes) {
    const rlimit limit{bytes, bytes};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
  }

  static void count_up(ncclComm_t comm) {
    for (int i = 0; i < kCallsOfSeveralSegments; ++i) ok(sum(comm, i % 100));
  }

  // Gives how many of count_up's calls there are.
  static size_t expect_counted_up(const recorded::Job& job) {
    size_t calls = 0;
    for (const recorded::Call& call : job.processes.at(0)->calls) {
      if (call.func != weftFuncAllReduce) continue;
      EXPECT_EQ(call.count, calls++ % 100);
    }
    return calls;
  }

  void expect_a_part_and_one_warning(const std::function<void()>& prepare, const char* cause) const {
    const Lines log = run_logged(prepare, [&](Rank& self) {
      count_up(self.comm);
      self.destroy();
      const recorded::Job job = read_folder(files_);
      EXPECT_THAT(job.warnings, ElementsAre(AllOf(HasSubstr(files_in(files_)[0]), HasSubstr(cause))));
      if (job.processes.empty()) return;
      EXPECT_LT(expect_counted_up(job), kCallsOfSeveralSegments);
      EXPECT_THAT(recorded::find_divergences(job), IsEmpty());
    });
    EXPECT_THAT(log, ElementsAre(AllOf(HasSubstr("record profiler cannot write"), HasSubstr(cause))));
  }
};

TEST_F(Record, HoldsEveryCallAsTheSampleDoes) {
  run(job_of(3), make_every_call);
  const recorded::Job job = read_folder(files_);
  EXPECT_THAT(job.warnings, IsEmpty());
  EXPECT_THAT(recorded::find_divergences(job), IsEmpty());
  for (int rank = 0; rank < 3; ++rank) EXPECT_EQ(calls_of(job, rank), calls_of(read_folder(SAMPLE), rank));
  for (const auto& process : job.processes) {
    for (const recorded::Call& call : process->calls) {
      EXPECT_TRUE(call.is_timed() && call.issued <= call.started && call.started <= call.ended);
    }
  }
}

TEST_F(Record, GivesRanksThatAreThreadsOneFile) {
  Job threads = job_of(3);
  threads.hosting = Hosting::threads;
  run(threads, [](Rank& self) {
    for (int i = 0; i < 1000; ++i) ok(sum(self.comm, 1));
  });
  const recorded::Job job = read_folder(files_);
  EXPECT_EQ(files_in(files_).size(), 1);
  ASSERT_EQ(job.ranks, 3);
  for (int rank = 0; rank < 3; ++rank) EXPECT_EQ(calls_of(job, rank).size(), 1002);
}

TEST_F(Record, KeepsNoPayloadAndLetsNoNameShapeAPath) {
  run(job_of(2), [](Rank& self) {
    ncclComm_t child = split(self.comm, 0, 0, kHostileName);
    std::string secret = "the model's weights";
    ok(ncclBcast(secret.data(), secret.size(), ncclChar, 0, child, nullptr));
    ok(ncclCommDestroy(child));
  });
  for (const fs::path& file : files_in(files_)) {
    EXPECT_THAT(file.filename().string(), testing::MatchesRegex("record-.*-[0-9]+\\.weftrec"));
    EXPECT_THAT(content_of(file), Not(HasSubstr("weights")));
  }
  EXPECT_EQ(read_folder(files_).communicators.at(1).first->name, kHostileName);
}

TEST_F(Record, IsCurrentAfterEachDestroyAndHoldsNothingThen) {
  for (const char* kind : {"tmpfs", "ramfs"}) {
    Job job = job_of(1);
    job.prepare = [&](int) { mount_at_files(kind, nullptr); };
    launch(job, [&](Rank& self) {
      for (int round = 1; round <= 2; ++round) {
        ncclComm_t comm = self.connect().comm;
        count_up(comm);
        ok(ncclCommDestroy(comm));
        const recorded::Job recorded = read_folder(files_);
        EXPECT_THAT(recorded.warnings, IsEmpty());
        EXPECT_EQ(expect_counted_up(recorded), round * kCallsOfSeveralSegments);
        EXPECT_LT(fs::file_size(files_in(files_)[0]), round * (kCallsOfSeveralSegments * 72 + 1000));
        EXPECT_THAT(content_of("/proc/self/maps"), Not(HasSubstr(".weftrec")));
        for (const auto& descriptor : fs::directory_iterator("/proc/self/fd")) {
          std::error_code has_been_closed;
          EXPECT_NE(fs::read_symlink(descriptor, has_been_closed).extension(), ".weftrec");
        }
      }
    });
  }
}

// It stands for the network file systems, which are not mapped.
TEST_F(Record, ShowsTheCallsOfARunningJobOnAnyFileSystem) {
  const Lines log = run_logged([&] { mount_at_files("ramfs", nullptr); },
                               [&](Rank& self) {
                                 count_up(self.comm);
                                 EXPECT_TRUE(eventually([&] {
                                   const recorded::Job job = read_folder(files_);
                                   return job.ranks == 1 && job.processes[0]->lag_ms > 0 &&
                                          expect_counted_up(job) == kCallsOfSeveralSegments;
                                 }));
                               });
  EXPECT_THAT(log, IsEmpty());
}

TEST_F(Record, BeginsANewFileInANewFolder) {
  launch(job_of(1), [&](Rank& self) {
    for (const char* name : {"first", "second"}) {
      setenv("WEFT_OUTPUT_DIR", (folder_ / name).c_str(), 1);
      ncclComm_t comm = self.connect().comm;
      ok(sum(comm, 5));
      ok(ncclCommDestroy(comm));
    }
  });
  const recorded::Job second = read_folder(folder_ / "second");
  EXPECT_THAT(second.warnings, IsEmpty());
  EXPECT_EQ(calls_of(second, 0).size(), 3);
  EXPECT_EQ(calls_of(second, 0), calls_of(read_folder(folder_ / "first"), 0));
}

TEST_F(Record, ReportsAFullDisk) {
  expect_a_part_and_one_warning([&] { mount_at_files("tmpfs", "size=160k"); }, "No space left on device");
}

TEST_F(Record, ReportsALimitOnFileSize) {
  expect_a_part_and_one_warning([] { limit_file_size(100'000); }, "File too large");
}

TEST_F(Record, ReportsAFailedCopyToAFileThatIsNotMapped) {
  expect_a_part_and_one_warning(
      [&] {
        mount_at_files("ramfs", nullptr);
        limit_file_size(100'000);
      },
      "File too large");
}

TEST_F(Record, ReportsAFolderThatCannotBeMade) {
  rewrite(files_, "a file is in the way");
  EXPECT_THAT(run_logged([] {}, [](Rank& self) { count_up(self.comm); }),
              ElementsAre(AllOf(HasSubstr("record profiler cannot"), HasSubstr(files_))));
}

TEST_F(Record, ReportsAFileThatWasDeleted) {
  const auto body = [&](Rank& self) {
    fs::remove_all(files_);
    count_up(self.comm);
  };
  EXPECT_THAT(run_logged([] {}, body), ElementsAre(HasSubstr("No such file or directory")));
}

}  // namespace
}  // namespace weft::test
