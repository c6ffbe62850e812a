// What each rank of a replay does, and in which order.
#pragma once

#include <map>
#include <string_view>

#include "replay/recording.h"

namespace weft::cli::recorded {

// One operation: the calls that its ranks make together.
struct Act {
  struct Part {
    int job_rank = 0;
    int rank = -1;               // In the act's communicator, if it has a seat there.
    const Call* call = nullptr;  // Null if it was not recorded. The other parts then say what it is.
  };

  weftFunc_t func;                             // Send stands for a transfer: the sender, then the receiver.
  const Communicator* communicator = nullptr;  // Null for an Init.
  std::vector<Part> parts;
  std::vector<const Communicator*> children;
  const Row* row = nullptr;  // Of a collective or a transfer.
  size_t position = 0;

  bool moves_data() const { return func < weftFuncInit; }
};

struct Role {
  uint32_t act;
  uint32_t part;
};

// One call, or a group of calls that move data.
using Step = std::vector<Role>;

struct Script {
  std::vector<Act> acts;
  std::vector<std::vector<Step>> programs;      // For each of the job's ranks.
  std::map<std::string_view, size_t> left_out;  // Recorded calls, by function.
  size_t brought_forward = 0;
};

// The calls that can be made again, in their recorded order and groups.
Script write_script(const Job& job);

// Streams, threads and sends that do not wait let ranks make calls in orders that would deadlock if each had
// to end before the next. This brings calls forward until none does, and adds those that were not recorded.
void untangle(Script& script, const Job& job);

}  // namespace weft::cli::recorded
