// What tuners and profilers add to a call. For small calls one thread drives both ranks, which then never
// wait, so that nothing hides behind a trip between cores.
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Pair = std::array<ncclComm_t, 2>;

constexpr const char* kAllProfilers = "trace,metrics,record";

void require(ncclResult_t result) {
  if (result == ncclSuccess) return;
  std::fprintf(stderr, "%s\n", ncclGetLastError(nullptr));
  std::exit(1);
}

[[noreturn]] void fail(const char* action) {
  std::perror(action);
  std::exit(1);
}

double nanoseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  return values[static_cast<size_t>(share * static_cast<double>(values.size()))];
}

void choose_plugins(const char* tuner, const char* profiler) {
  setenv("NCCL_TUNER_PLUGIN", tuner, 1);
  setenv("NCCL_PROFILER_PLUGIN", profiler, 1);
}

Pair connect(const char* tuner, const char* profiler) {
  choose_plugins(tuner, profiler);
  Pair pair{};
  require(ncclCommInitAll(pair.data(), 2, nullptr));
  return pair;
}

void remove_output() { std::filesystem::remove_all(std::getenv("WEFT_OUTPUT_DIR")); }

// Each makes one call on each rank.
using Exchange = std::function<void(const Pair&, size_t number)>;

Exchange broadcast(size_t sizes) {
  return [sizes](const Pair& pair, size_t number) {
    static std::array<std::array<float, 2>, 2> data{};
    for (const size_t rank : {0, 1})
      require(ncclBcast(data[rank].data(), 1 + number % sizes, ncclFloat32, 0, pair[rank], nullptr));
  };
}

void send_and_receive(const Pair& pair, size_t /*number*/) {
  static std::array<float, 2> data{};
  require(ncclSend(&data.front(), 1, ncclFloat32, 1, pair[0], nullptr));
  require(ncclRecv(&data.back(), 1, ncclFloat32, 0, pair[1], nullptr));
}

// The link is made on first use, which needs both ranks at once.
void make_link(const Pair& pair, const Exchange& exchange) {
  require(ncclGroupStart());
  exchange(pair, 0);
  require(ncclGroupEnd());
}

void time_small_calls(const char* title, const Exchange& exchange) {
  constexpr int kRounds = 61;
  constexpr size_t kExchanges = 2000;
  struct Case {
    const char* name;
    Pair pair;
    std::vector<double> nanoseconds;
  };
  std::vector<Case> cases{{"no plugin", connect("none", "none")},
                          {"idle tuner", connect(IDLE_PLUGINS, "none")},
                          {"idle profiler, all events", connect("none", IDLE_PLUGINS)}};
  for (const char* profiler : {"trace", "metrics", "record", kAllProfilers})
    cases.push_back({profiler, connect("none", profiler)});
  for (const Case& one : cases) make_link(one.pair, exchange);
  for (int round = 0; round < kRounds; ++round) {
    for (Case& one : cases) {
      for (size_t i = 0; i < kExchanges; ++i) exchange(one.pair, i);  // The core is cold after the sleep.
      const Clock::time_point start = Clock::now();
      for (size_t i = 0; i < kExchanges; ++i) exchange(one.pair, i);
      one.nanoseconds.push_back(nanoseconds_since(start) / (2 * kExchanges));
      // A writer that has fallen behind would slow the next case, and drop calls, which costs less.
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
  std::printf("%-32s%12s%8s\n", title, "ns a call", "added");
  for (const Case& one : cases) {
    const double median = quantile(one.nanoseconds, 0.5);
    std::printf("  %-30s%12.0f%8.0f\n", one.name, median, median - quantile(cases[0].nanoseconds, 0.5));
    for (ncclComm_t comm : one.pair) require(ncclCommDestroy(comm));
  }
  remove_output();
}

double processor_nanoseconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return 1e9 * static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec);
}

// One of two processes. The second ends with it.
class Rank {
 public:
  Rank() {
    if (pipe(ids_.data()) != 0 || (child_ = fork()) < 0) fail("fork");
    close(ids_[is_first() ? 0 : 1]);
  }
  Rank(const Rank&) = delete;
  ~Rank() {
    if (!is_first()) std::exit(0);
    waitpid(child_, nullptr, 0);
  }

  bool is_first() const { return child_ != 0; }

  ncclComm_t connect(const char* profilers) const {
    choose_plugins("none", profilers);
    ncclUniqueId id;
    if (is_first()) require(ncclGetUniqueId(&id));
    if ((is_first() ? write(ids_[1], &id, sizeof id) : read(ids_[0], &id, sizeof id)) != sizeof id)
      fail("pipe");
    ncclComm_t comm = nullptr;
    require(ncclCommInitRank(&comm, 2, id, is_first() ? 0 : 1));
    return comm;
  }

 private:
  std::array<int, 2> ids_{};
  pid_t child_ = 0;
};

double nanoseconds_on_other_threads() {
  return processor_nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - processor_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
}

// Of a call without profilers, and the percents of that which they add.
struct Comparison {
  double nanoseconds;
  double on_caller;
  double in_background;
};

// Two communicators take short turns, since a machine's speed wanders by more than their difference.
Comparison compare_large_calls(const Rank& rank, int turns) {
  constexpr int kCallsInATurn = 30;
  const std::vector<float> input((1 << 20) / sizeof(float), 1);
  std::vector<float> output(input.size());
  const auto time_turn = [&](ncclComm_t comm) {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < kCallsInATurn; ++i)
      require(ncclAllReduce(input.data(), output.data(), input.size(), ncclFloat32, ncclSum, comm, nullptr));
    return nanoseconds_since(start) / kCallsInATurn;
  };
  ncclComm_t plain = rank.connect("none");
  ncclComm_t profiled = rank.connect(kAllProfilers);
  std::vector<double> times(turns);
  std::vector<double> added(turns);
  const double before = nanoseconds_on_other_threads();
  for (int turn = 0; turn < turns; ++turn) {
    times[turn] = time_turn(plain);
    added[turn] = time_turn(profiled) / times[turn] - 1;
  }
  const double in_background = (nanoseconds_on_other_threads() - before) / (turns * kCallsInATurn);
  for (ncclComm_t comm : {plain, profiled}) require(ncclCommDestroy(comm));
  const double call = quantile(times, 0.5);
  return {call, 100 * quantile(added, 0.5), 100 * in_background / call};
}

// Where a communicator's memory lies changes its speed by some percent, so many are tried.
void time_large_calls() {
  constexpr int kRounds = 201;
  const Rank rank;
  ncclComm_t idle = rank.connect(kAllProfilers);  // It keeps the files open, as in a long job.
  std::vector<double> added(kRounds);
  for (double& percent : added) percent = compare_large_calls(rank, 9).on_caller;
  const Comparison long_run = compare_large_calls(rank, 600);
  require(ncclCommDestroy(idle));
  if (!rank.is_first()) return;
  const double margin = 1 / std::sqrt(kRounds);  // These quantiles hold the true median 19 times in 20.
  std::printf("AllReduce of 1 MiB, %.1f us, with %s\n", long_run.nanoseconds / 1000, kAllProfilers);
  std::printf("  %-30s%+11.1f%%  (%+.1f%% to %+.1f%%)\n", "on the caller's thread", quantile(added, 0.5),
              quantile(added, 0.5 - margin), quantile(added, 0.5 + margin));
  std::printf("  %-30s%11.1f%%  of a core, for each rank\n", "on other threads", long_run.in_background);
}

}  // namespace

int main() {
  std::string folder = std::filesystem::temp_directory_path() / "weft-overhead-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) fail(folder.c_str());
  setenv("WEFT_OUTPUT_DIR", (folder + "/output").c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  time_small_calls("The same Broadcast again", broadcast(1));
  time_small_calls("A new size each time", broadcast(2));
  time_small_calls("Send and Recv", send_and_receive);
  std::fflush(stdout);
  time_large_calls();
  std::filesystem::remove_all(folder);
}
