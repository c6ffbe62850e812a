// What a job did, as its processes' recordings tell it.
#pragma once

#include <nccl.h>
#include <weft/abi/profiler_calls.h>

#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace weft::cli::recorded {

// Sizes saturate here, since a count can be anything.
inline constexpr uint64_t kBeyondAnyMemory = uint64_t{1} << 60;

struct Communicator;
struct Process;
struct Row;

// One rank of one communicator.
struct Seat {
  const Process* process = nullptr;
  const Communicator* communicator = nullptr;
  uint64_t instance = 0;
  uint64_t parent = 0;
  int ranks = 0;
  int rank = 0;
  int machines = 0;
  std::vector<int> members;
  std::string name;
};

struct Call {
  const Seat* seat = nullptr;
  const Row* row = nullptr;  // Null if it needs no matching call of another rank.
  uint64_t position = 0;     // In that row.
  uint64_t count = 0;
  const uint64_t* counts = nullptr;  // An AlltoAllv's: sent to each rank, then received. NCCL tells none.
  const std::string* schedule = nullptr;
  int64_t issued = 0;  // Nanoseconds since 1970, on its machine's clock.
  int64_t started = 0;
  int64_t ended = 0;
  uint32_t group = 0;
  int peer = -1;
  uint8_t func = 0;  // A weftFunc_t, or one of a later release.
  int8_t type = -1;
  int8_t op = -1;
  bool in_place = false;
  bool async = false;
  bool captured = false;
  std::optional<uint8_t> result;  // Nothing if it never ended.

  bool succeeded() const { return result == ncclSuccess; }
  bool is_timed() const { return succeeded() && ended != 0 && !captured; }
  bool reduces() const;
  bool is_rooted() const;
  int party() const;  // Its side's place among its row's parties.

  uint64_t bytes_of(uint64_t elements) const;
  uint64_t buffer_bytes() const;  // Of the larger of its two.
};

// One file.
struct Process {
  std::filesystem::path path;
  std::string host;
  uint32_t pid = 0;
  uint32_t lag_ms = 0;   // A kill may have lost the calls of so long a time.
  bool is_whole = true;  // It holds every call that the process made, though that may have been killed.
  std::deque<Seat> seats;
  std::deque<Call> calls;
  std::deque<std::string> schedules;
  std::deque<std::vector<uint64_t>> counts;
};

struct Communicator {
  const Seat* first = nullptr;     // Any one of its seats, for what they share.
  std::vector<const Seat*> seats;  // Null for a rank without a recording.
  std::vector<int> job_ranks;
  size_t number = 0;  // Its place in the job's list.

  std::map<int, int> ranks_by_job_rank;

  int ranks() const { return first->ranks; }
  int rank_of(int job_rank) const;  // -1 if it has no seat here.
};

// Calls that ranks must make alike and in one order.
struct Row {
  // Chores are the life-cycle calls that all ranks make. Transfers have two parties: sender and receiver.
  enum class Kind { collectives, chores, transfers };

  struct Party {
    int rank = 0;
    const Seat* seat = nullptr;
    std::vector<const Call*> calls;

    const Call* at(size_t position) const { return position < calls.size() ? calls[position] : nullptr; }
    // A call that it lacks was never made, and not merely lost.
    bool is_whole() const { return seat != nullptr && seat->process->is_whole; }
  };

  const Communicator* communicator = nullptr;
  Kind kind = Kind::collectives;
  size_t number = 0;
  std::vector<Party> parties;
  size_t agreed = 0;  // So many calls come before the first that differs or is missing.

  // The first party's call that was recorded there, or null.
  const Call* any_at(size_t position) const;
};

struct Job {
  std::vector<std::unique_ptr<Process>> processes;
  std::deque<Communicator> communicators;
  std::deque<Row> rows;
  // Each has at most one seat in a communicator, so a process that drove several ranks counts for several.
  int ranks = 0;
  std::vector<std::string> warnings;  // Each names its file or folder.
};

// Reads the files, and the recordings in the folders. Of several jobs it takes the newest that has all its
// files, or else the largest. What cannot be used becomes a warning.
Job read_job(std::span<const std::filesystem::path> folders_or_files);

}  // namespace weft::cli::recorded
