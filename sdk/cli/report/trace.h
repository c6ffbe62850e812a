// One process's file from the trace profiler.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "report/collectives.h"

namespace weft::cli::report {

using Time = int64_t;                    // In nanoseconds.
using Notes = std::vector<std::string>;  // What the user should know about the input.

inline constexpr std::string_view kMergedFormat = "weft-merged-trace";

// One rank's part in an operation.
struct Call {
  // With the communicator, these name the operation. NCCL gives no ids, but a count in each strand of calls.
  uint64_t strand = 0;
  uint64_t id = 0;
  uint64_t bytes = 0;
  Time issued = 0, began = 0, ended = 0;
  const Collective* collective = nullptr;
  size_t event = 0;           // Its place in the file.
  uint32_t communicator = 0;  // An index of Trace::handles, and once in a job, of Job::communicators.
  uint32_t member = 0;
  int rank = 0;
  bool is_root = false;  // Or the sender.
  bool is_timed = true;  // Otherwise only its beginning is known.

  Time waited_until(Time last_arrival) const { return std::min(ended, last_arrival) - began; }
};

// A rank of a communicator that the process holds.
struct Handle {
  std::string name, instance, parent;
  int rank = 0;
  int size = 0;
  int device = -1;
  int rank_in_ancestor = 0;  // In the one that was made by init.
};

struct Trace {
  std::filesystem::path path;
  std::string host;
  int64_t pid = 0;
  std::string boot;  // Equal where processes share a clock.
  Time epoch = 0;    // The wall time of that clock's 0.
  Time first_event = 0;
  size_t events = 0;  // A running job may add more.
  std::vector<Handle> handles;
  std::vector<Call> calls;  // By its own clock, until a job takes them.
  bool lacks_ids = false;
  size_t failed_calls = 0;
  uint32_t clock = 0;  // Given by align_clocks.

  Time start() const { return epoch + first_event; }
  std::string process() const { return host + ", pid " + std::to_string(pid); }
};

// Gives what can be used of the file. A merged trace is passed over without a note.
std::optional<Trace> read_trace(const std::filesystem::path& path, Notes& notes);

}  // namespace weft::cli::report
