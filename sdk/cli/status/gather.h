// Asks the user's processes on this machine, which pass the question on to the rest of their jobs.
#pragma once

#include <map>

#include "comm/report.h"

namespace weft::cli::status {

// A call counts as a wait once it has lasted this long.
inline constexpr std::chrono::milliseconds kStuckAfter{1000};

struct SilentProcess {
  uint64_t id = 0;
  int pid = 0;
  bool is_stopped = false;  // By a signal or a debugger.
};

struct Answers {
  std::map<uint64_t, comm::ProcessReport> reports;  // By process.
  std::vector<SilentProcess> silent;                // On this machine.
  std::vector<std::string> unasked;                 // Why some processes here could not be asked.
  bool was_cut_short = false;                       // A process hung up before it had answered.
};

// Returns once every rank is accounted for, or at the deadline. A `pid` of 0 stands for all.
Answers gather(int pid, Clock::time_point deadline);

// Whether everybody has answered, and no call is too young to judge.
bool is_conclusive(const Answers& answers);

}  // namespace weft::cli::status
