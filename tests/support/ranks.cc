#include "support/ranks.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "support/results.h"

// ThreadSanitizer would otherwise hold every rank for a second at exit.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() { return "atexit_sleep_ms=0"; }

namespace weft::test {

// What a job's processes share, in an anonymous mapping.
struct Board {
  static constexpr int kMostRanks = 64;
  static constexpr int kEnded = INT_MAX;

  struct Failure {
    char file[256];
    int line;
    char text[4096];
  };

  std::array<std::atomic<int>, kMostRanks> meetings{};  // How many each rank has reached.
  ncclUniqueId id{};
  std::atomic<size_t> failure_count = 0;
  std::array<Failure, 12> failures{};  // The first few; the rest are likely their echoes.
};

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// After one rank has failed, the others have this long to say what they saw.
constexpr auto kGrace = 5s;

Hosting own_hosting = Hosting::processes;

class FailureForwarder : public testing::EmptyTestEventListener {
 public:
  explicit FailureForwarder(Board& board) : board_(board) {}

  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    const size_t index = board_.failure_count++;
    if (index >= board_.failures.size()) return;
    Board::Failure& failure = board_.failures[index];
    std::snprintf(failure.file, sizeof failure.file, "%s", result.file_name() ? result.file_name() : "");
    failure.line = result.line_number();
    std::snprintf(failure.text, sizeof failure.text, "%s", result.message());
  }

 private:
  Board& board_;
};

std::string describe(const Job& job) {
  constexpr std::array kRouteNames{"shared memory", "sockets", "mixed links"};
  testing::Message text;
  text << job.ranks << (job.hosting == Hosting::threads ? " threads" : " processes") << " over "
       << kRouteNames[static_cast<size_t>(job.route)];
  for (const Setting& setting : job.settings) text << " " << setting.name << "=" << setting.value;
  return text.GetString();
}

void apply_settings(const Job& job, int rank) {
  own_hosting = job.hosting;
  use_device(job.device);
  // A run that names a net plugin is about that plugin.
  if (job.route == Route::sockets ||
      (job.route == Route::shared_memory && std::getenv("TEST_NET_PLUGIN") != nullptr)) {
    setenv("NCCL_SHM_DISABLE", "1", 1);
    setenv("NCCL_P2P_DISABLE", "1", 1);
  }
  if (job.route == Route::mixed) setenv("NCCL_HOSTID", rank % 2 == 0 ? "even" : "odd", 1);
  // A network's default would let the tests' bulk data through in one round.
  if (job.route != Route::shared_memory) setenv("NCCL_BUFFSIZE", "512K", 1);
  for (const Setting& setting : job.settings) setenv(setting.name, setting.value, 1);
  if (job.prepare) job.prepare(rank);
}

void be_rank(const Job& job, Board& board, int number, const Body& body) {
  SCOPED_TRACE(testing::Message() << "rank " << number);
  set_device(device_of_rank(number));
  Rank rank(board, number, job.ranks);
  body(rank);
  board.meetings[number] = Board::kEnded;
  // The process that made an id serves the rendezvous, so it stays to the end.
  while (number == 0 &&
         *std::min_element(board.meetings.begin(), board.meetings.begin() + job.ranks) != Board::kEnded) {
    std::this_thread::sleep_for(1ms);
  }
}

// No exception may leave: GoogleTest would catch it and run the remaining tests in this child.
[[noreturn]] void be_child(const Job& job, Board& board, int first_rank, const Body& body) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  listeners.Append(std::make_unique<FailureForwarder>(board).release());
  apply_settings(job, first_rank);

  std::vector<std::thread> threads;
  for (int rank = 1; job.hosting == Hosting::threads && rank < job.ranks; ++rank) {
    threads.emplace_back([&, rank] { be_rank(job, board, rank, body); });
  }
  be_rank(job, board, first_rank, body);
  for (std::thread& thread : threads) thread.join();
  std::exit(0);  // Not _exit: the leak check runs at exit.
}

bool ended_as_planned(const Job& job, int rank, int status) {
  if (std::count(job.killed.begin(), job.killed.end(), rank) > 0) {
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

void supervise(const Job& job, Board& board, std::map<pid_t, int> ranks_by_pid) {
  Clock::time_point deadline = Clock::now() + job.deadline;
  bool crashed = false;
  while (!ranks_by_pid.empty() && Clock::now() < deadline) {
    std::this_thread::sleep_for(2ms);
    std::erase_if(ranks_by_pid, [&](const auto& child) {
      int status = 0;
      if (waitpid(child.first, &status, WNOHANG) != child.first) return false;
      if (!ended_as_planned(job, child.second, status)) {
        crashed = true;
        ADD_FAILURE() << "rank " << child.second << " ended with "
                      << (WIFSIGNALED(status) ? "signal " : "status ")
                      << (WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
      }
      return true;
    });
    if (crashed || board.failure_count > 0) deadline = std::min(deadline, Clock::now() + kGrace);
  }
  for (const auto& [pid, rank] : ranks_by_pid) {
    ADD_FAILURE() << "rank " << rank << " did not end in time";
    kill(pid, SIGKILL);
  }
  for (const auto& child : ranks_by_pid) waitpid(child.first, nullptr, 0);
}

}  // namespace

void Rank::meet() {
  const int meeting = ++board_.meetings[rank];
  for (int peer = 0; peer < size; ++peer) {
    while (board_.meetings[peer] < meeting) std::this_thread::sleep_for(200us);
  }
}

ncclUniqueId Rank::share_id() {
  if (rank == 0) {
    EXPECT_OK(ncclGetUniqueId(&board_.id));
  }
  meet();
  const ncclUniqueId id = board_.id;
  meet();
  return id;
}

Member Rank::connect() {
  Member member{nullptr, rank, size};
  EXPECT_OK(ncclCommInitRank(&member.comm, size, share_id(), rank));
  return member;
}

void Rank::destroy() { EXPECT_OK(ncclCommDestroy(std::exchange(comm, nullptr))); }

void Rank::abort() { EXPECT_OK(ncclCommAbort(std::exchange(comm, nullptr))); }

void Rank::die() {
  board_.meetings[rank] = Board::kEnded;
  raise(SIGKILL);
}

void launch(const Job& job, const Body& body) {
  ASSERT_LE(job.ranks, Board::kMostRanks);
  void* memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  Board& board = *new (memory) Board;

  std::fflush(nullptr);
  std::map<pid_t, int> ranks_by_pid;
  for (int rank = 0; rank < (job.hosting == Hosting::threads ? 1 : job.ranks); ++rank) {
    const pid_t pid = fork();
    if (pid == 0) be_child(job, board, rank, body);
    EXPECT_GT(pid, 0) << "cannot fork rank " << rank;
    if (pid > 0) ranks_by_pid[pid] = rank;
  }

  SCOPED_TRACE(describe(job));
  supervise(job, board, std::move(ranks_by_pid));
  for (size_t i = 0; i < std::min(board.failure_count.load(), board.failures.size()); ++i) {
    ADD_FAILURE_AT(board.failures[i].file, board.failures[i].line) << board.failures[i].text;
  }
  munmap(memory, sizeof(Board));
}

void run(const Job& job, const Body& body) {
  launch(job, [&](Rank& me) {
    me.comm = me.connect().comm;
    ASSERT_NE(me.comm, nullptr);
    body(me);
    me.destroy();
  });
}

bool ranks_are_threads() { return own_hosting == Hosting::threads; }

void run_alone(const std::function<void()>& body) {
  launch({.ranks = 1}, [&](Rank&) { body(); });
}

}  // namespace weft::test
