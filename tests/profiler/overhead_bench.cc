// What tuners and profilers add to a call. For small calls one thread drives both ranks, which then never
// wait, so that nothing hides behind a trip between cores.
#include <nccl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <future>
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

double nanoseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  return values[static_cast<size_t>(share * static_cast<double>(values.size()))];
}

Pair connect(const char* tuner, const char* profiler) {
  setenv("NCCL_TUNER_PLUGIN", tuner, 1);
  setenv("NCCL_PROFILER_PLUGIN", profiler, 1);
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
  for (const Case& one : cases) {
    require(ncclGroupStart());  // The link is made on first use, which needs both ranks at once.
    exchange(one.pair, 0);
    require(ncclGroupEnd());
  }
  for (int round = 0; round < kRounds; ++round) {
    for (Case& one : cases) {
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

// What one rank's thread has seen, in nanoseconds.
struct Turns {
  std::vector<double> plain;  // A call's mean in each turn.
  std::vector<double> profiled;
  double processor = 0;
};

// The two communicators take short turns, since a machine's speed wanders by more than the difference.
constexpr int kTurns = 300;
constexpr int kCallsInATurn = 30;

Turns take_turns(ncclComm_t plain, ncclComm_t profiled) {
  const double before = processor_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  const std::vector<float> input((1 << 20) / sizeof(float), 1);
  std::vector<float> output(input.size());
  const auto time_turn = [&](ncclComm_t comm) {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < kCallsInATurn; ++i)
      require(ncclAllReduce(input.data(), output.data(), input.size(), ncclFloat32, ncclSum, comm, nullptr));
    return nanoseconds_since(start) / kCallsInATurn;
  };
  Turns turns;
  for (int turn = 0; turn < kTurns; ++turn) {
    turns.plain.push_back(time_turn(plain));
    turns.profiled.push_back(time_turn(profiled));
  }
  turns.processor = processor_nanoseconds(CLOCK_THREAD_CPUTIME_ID) - before;
  return turns;
}

// Where the ranks fill the cores, what the writers use holds up a rank. A median would miss that.
void time_large_calls() {
  constexpr int kRounds = 9;  // Each with new communicators, whose memory lies differently.
  std::vector<double> calls;
  std::vector<double> on_ranks;
  std::vector<double> in_background;
  for (int round = 0; round < kRounds; ++round) {
    const Pair plain = connect("none", "none");
    const Pair profiled = connect("none", kAllProfilers);
    const double before = processor_nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
    auto peer = std::async(std::launch::async, take_turns, plain[1], profiled[1]);
    const Turns turns = take_turns(plain[0], profiled[0]);
    const double ranks_used = turns.processor + peer.get().processor;
    const double others_used = processor_nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - before - ranks_used;
    for (const Pair& pair : {plain, profiled}) {
      for (ncclComm_t comm : pair) require(ncclCommDestroy(comm));
    }
    remove_output();
    std::vector<double> added;
    added.reserve(kTurns);
    for (int turn = 0; turn < kTurns; ++turn) added.push_back(turns.profiled[turn] / turns.plain[turn] - 1);
    calls.push_back(quantile(turns.plain, 0.5));
    on_ranks.push_back(100 * quantile(added, 0.5));
    in_background.push_back(100 * others_used / (calls.back() * kTurns * kCallsInATurn));
  }
  std::printf("AllReduce of 1 MiB, %.1f us, with %s\n", quantile(calls, 0.5) / 1000, kAllProfilers);
  const auto print = [](const char* name, const std::vector<double>& percents) {
    std::printf("  %-30s%+11.1f%%  (quartiles %+.1f%% and %+.1f%%)\n", name, quantile(percents, 0.5),
                quantile(percents, 0.25), quantile(percents, 0.75));
  };
  print("on the ranks' threads", on_ranks);
  print("processor time of all others", in_background);
}

}  // namespace

int main() {
  std::string folder = std::filesystem::temp_directory_path() / "weft-overhead-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    std::perror(folder.c_str());
    return 1;
  }
  setenv("WEFT_OUTPUT_DIR", (folder + "/output").c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  time_small_calls("The same Broadcast again", broadcast(1));
  time_small_calls("A new size each time", broadcast(2));
  time_small_calls("Send and Recv", send_and_receive);
  time_large_calls();
  std::filesystem::remove(folder);
}
