// Jobs whose true times are known. They write version 1 of the trace format, which every release must read.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <string>
#include <tuple>
#include <vector>

namespace weft::test {

inline constexpr int64_t kMicrosecond = 1000;
inline constexpr int64_t kMillisecond = 1'000'000;
inline constexpr int64_t kSecond = 1'000'000'000;

struct Machine {
  std::string name = "node";
  int64_t ahead = 0;  // Of the true time, as its wall clock has it.
  double drift = 0;
};

// Each rank is a process. Its file is whole once the simulation has gone.
class Simulation {
 public:
  struct Options {
    std::vector<Machine> machines = std::vector<Machine>(4);  // By rank.
    int run = 1;                                              // A later run is an hour later.
    int64_t jitter = 0;          // The most by which chance lengthens a computation, or a rank's call.
    bool buffers_sends = false;  // A Send then ends without its Recv.
    bool under_nccl = false;
    bool draws_phases = true;
  };

  static constexpr int kWorld = 0;
  static constexpr int64_t kLatency = 10 * kMicrosecond;  // A transfer takes this, and 1 ns for each byte.

  static std::string file_of(int rank, int run = 1);

  Simulation(const std::filesystem::path& folder, const Options& options);
  ~Simulation();

  // The name goes into JSON as it is.
  int split(const std::string& name, const std::vector<int>& members);

  void compute(int64_t time);
  void delay(int rank, int64_t time) { ranks_[rank].now += time; }
  void collective(int communicator, const std::string& name, int64_t bytes);
  void send(int from, int to, int64_t bytes);

  // Those of training: all compute, one of them for longer, and they meet in an AllReduce.
  void take_steps(int steps, int late_rank, int64_t delay_of_each = 5 * kMillisecond);

 private:
  struct Rank {
    Machine machine;
    std::ofstream file;
    int64_t now = 0;
  };

  double stamp(int rank, int64_t time) const;
  int64_t chance() { return static_cast<int64_t>(random_() % (options_.jitter + 1)); }
  void end_call(int rank, int communicator, const std::string& name, int64_t bytes, int64_t last_arrival,
                const std::string& arguments);
  std::string identify(int communicator, const std::string& kind, int from, int to);

  Options options_;
  std::mt19937_64 random_;
  std::vector<Rank> ranks_;
  std::vector<std::vector<int>> communicators_;
  std::map<std::tuple<int, std::string, int, int>, uint64_t> counts_;
};

}  // namespace weft::test
