// The traces of one job, merged by operation.
#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "report/trace.h"

namespace weft::cli::report {

// What goes from call to call: a process, or one of the ranks of a process that has several.
struct Member {
  uint32_t trace = 0;
  uint32_t communicator = 0;  // Its largest, whose rank names it.
  int rank = 0;
};

struct Communicator {
  std::string name;
  int size = 0;
  std::map<int, uint32_t> members;  // By rank, those that left a trace.
};

using Operation = std::span<const Call>;  // By member.

struct Job {
  Job() = default;
  Job(Job&&) = default;  // A copy's operations would point into the original.
  Job& operator=(Job&&) = default;

  std::vector<Trace> traces;                // By their lowest ranks.
  std::vector<Member> members;              // By rank.
  std::vector<Communicator> communicators;  // The largest first.
  std::vector<Call> calls;
  std::vector<Operation> operations;

  const Trace& trace_of(const Call& call) const { return traces[members[call.member].trace]; }
};

inline const Call& last_arrival(const Operation& operation) {
  return *std::max_element(operation.begin(), operation.end(),
                           [](const Call& a, const Call& b) { return a.began < b.began; });
}

inline bool is_timed(const Operation& operation) {
  return std::all_of(operation.begin(), operation.end(), [](const Call& call) { return call.is_timed; });
}

// Takes the latest job of which most ranks are there, and notes the other files. Times are then wall times.
Job merge_traces(std::vector<Trace> traces, Notes& notes);

}  // namespace weft::cli::report
