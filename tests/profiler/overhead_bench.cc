// What a tuner and a profiler that do nothing add to a call. One thread drives both ranks of a small
// broadcast, which never waits, so that nothing hides behind a trip between cores.
#include <nccl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr int kRounds = 301;
constexpr int kCallsInARound = 2000;

void require(ncclResult_t result) {
  if (result == ncclSuccess) return;
  std::fprintf(stderr, "%s\n", ncclGetLastError(nullptr));
  std::exit(1);
}

struct Case {
  const char* name;
  const char* tuner;
  const char* profiler;
  size_t sizes;  // That the calls take by turns.
  std::array<ncclComm_t, 2> comms{};
  std::vector<double> nanoseconds;

  void broadcast(size_t number) const {
    std::array<float, 2> data{};
    for (ncclComm_t comm : comms)
      require(ncclBcast(data.data(), 1 + number % sizes, ncclFloat32, 0, comm, nullptr));
  }

  void connect() {
    setenv("NCCL_TUNER_PLUGIN", tuner, 1);
    setenv("NCCL_PROFILER_PLUGIN", profiler, 1);
    require(ncclCommInitAll(comms.data(), 2, nullptr));
    require(ncclGroupStart());  // The link is made on first use, which needs both ranks at once.
    std::array<float, 2> data{};
    for (size_t rank : {0, 1}) require(ncclBcast(&data[rank], 1, ncclFloat32, 0, comms[rank], nullptr));
    require(ncclGroupEnd());
  }

  void measure() {
    const auto start = std::chrono::steady_clock::now();
    for (size_t i = 0; i < kCallsInARound / comms.size(); ++i) broadcast(i);
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
    nanoseconds.push_back(took.count() / kCallsInARound);
  }

  double median() {
    std::sort(nanoseconds.begin(), nanoseconds.end());
    return nanoseconds[nanoseconds.size() / 2];
  }
};

}  // namespace

int main() {
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  for (const size_t sizes : {1, 2}) {
    std::array<Case, 3> cases{{{"no plugin", "none", "none", sizes},
                               {"idle tuner", IDLE_PLUGINS, "none", sizes},
                               {"idle profiler, all events", "none", IDLE_PLUGINS, sizes}}};
    for (Case& one : cases) one.connect();
    for (int round = 0; round < kRounds; ++round) {
      for (Case& one : cases) one.measure();
    }
    std::printf("%-28s%12s%8s\n", sizes == 1 ? "The same call again" : "A new size each time", "ns a call",
                "added");
    for (Case& one : cases) {
      std::printf("  %-26s%12.0f%8.0f\n", one.name, one.median(), one.median() - cases[0].median());
      for (ncclComm_t comm : one.comms) require(ncclCommDestroy(comm));
    }
  }
}
