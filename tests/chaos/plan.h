// What happens in one round of chaos. The seed decides all of it, but for how far the ranks have got when a
// fault strikes.
#pragma once

#include <chrono>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "support/ranks.h"

namespace weft::test::chaos {

inline constexpr int kMostProcesses = 16;
inline constexpr int kMostSteps = 8;
inline constexpr std::chrono::seconds kNetworkTimeout{2};

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t next() { return engine_(); }
  int below(size_t limit) { return static_cast<int>(next() % limit); }
  bool one_in(int odds) { return below(odds) == 0; }
  auto pick(const auto& choices) { return choices[below(std::size(choices))]; }

  // Each order of magnitude is as likely as any other.
  size_t scale(double least, double most);

 private:
  std::mt19937_64 engine_;
};

enum class Harm { stop, kill, cut, unplug };
inline constexpr std::array kHarmNames{"stop", "kill", "cut", "unplug"};

enum class Act { init, work, split, shrink, grow, teardown };
inline constexpr std::array kActNames{"init", "work", "split", "shrink", "grow", "teardown"};

struct Fault {
  Harm harm;
  int victim;  // A process. Its rank changes as others come and go.
  bool in_recovery;
  std::chrono::microseconds delay;  // From the start of a call. It strikes in this step, or at its end.
  std::chrono::milliseconds pause;  // Of a stop.

  bool is_fatal() const { return harm != Harm::stop; }
  bool is_cut() const { return harm == Harm::cut || harm == Harm::unplug; }
};

// Processes in the order of their ranks.
using Team = std::vector<int>;

// Or -1.
int rank_in(const Team& team, int process);

struct Step {
  Act act;
  uint64_t seed;
  Team before;
  Team intended;  // After a shrink or a grow that nothing disturbs.
  Team after;
  std::vector<Fault> faults;  // At most one for each process.

  const Team& cast() const { return act == Act::grow ? intended : before; }
  const Fault* fault_of(int process) const;
  bool dooms(int process) const;
  bool dooms_any(const Team& team) const;
};

struct Plan {
  explicit Plan(uint64_t seed);

  uint64_t seed;
  Route route = Route::shared_memory;
  Device device = Device::host;
  bool blocking = true;
  const char* buffer_size = "";
  int processes = 0;
  std::optional<int> far_process;  // On a machine of its own, to be cut off.
  std::vector<Step> steps;
};

// Each process has a host name of its own, so that errors tell them apart.
std::string host_of(int process);

std::string describe(const Plan& plan);

}  // namespace weft::test::chaos
