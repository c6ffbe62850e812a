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

// The mean time of a call, with a thread for each rank. It runs until the files are complete, so it includes
// what the writers take from the ranks.
double time_all_reduce(const char* profilers, int calls) {
  constexpr size_t kElements = (1 << 20) / sizeof(float);
  constexpr int kWarmUps = 50;
  const Pair pair = connect("none", profilers);
  const auto be_rank = [calls](ncclComm_t comm) {
    const std::vector<float> input(kElements, 1);
    std::vector<float> output(kElements);
    Clock::time_point start;
    for (int i = -kWarmUps; i < calls; ++i) {
      if (i == 0) start = Clock::now();
      require(ncclAllReduce(input.data(), output.data(), kElements, ncclFloat32, ncclSum, comm, nullptr));
    }
    require(ncclCommDestroy(comm));
    return start;
  };
  std::thread peer(be_rank, pair[1]);
  const Clock::time_point start = be_rank(pair[0]);
  peer.join();
  const double mean = nanoseconds_since(start) / calls;
  remove_output();
  return mean;
}

void time_large_calls() {
  constexpr int kRounds = 41;
  constexpr double kNanosecondsInARun = 250e6;
  const int calls = 1 + static_cast<int>(kNanosecondsInARun / time_all_reduce("none", 500));
  std::vector<double> plain;
  std::vector<double> added;
  for (int round = 0; round < kRounds; ++round) {
    plain.push_back(time_all_reduce("none", calls));
    added.push_back(100 * (time_all_reduce(kAllProfilers, calls) / plain.back() - 1));
  }
  std::printf("An AllReduce of 1 MiB takes %.1f us, and %s add %.1f%% (quartiles %.1f%% and %.1f%%)\n",
              quantile(plain, 0.5) / 1000, kAllProfilers, quantile(added, 0.5), quantile(added, 0.25),
              quantile(added, 0.75));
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
