// A profiler plugin as the core sees it, whatever its ABI version.
#pragma once

#include <weft/abi/profiler.h>

#include <atomic>
#include <memory>

#include "plugin/discovery.h"

namespace weft::plugin {

using EventDescriptor = ncclProfilerEventDescr_v7_t;
using EventState = ncclProfilerEventState_t;

// With the room that a plugin built for RCCL expects.
struct StateArguments {
  ncclProfilerEventStateArgs_v7_t nccl{};
  std::array<uint64_t, 2> rccl{};
};

struct ProfilerJob {
  uint64_t communicator_id = 0;
  std::optional<std::string> name;
  int machines = 1;
  int ranks = 1;
  int rank = 0;

  // See weftProfilerComm_t. Without members, a plugin is started as NCCL would start it.
  std::vector<int> members;
  uint64_t instance = 0;
  uint64_t parent = 0;
  int device = -1;
};

// One communicator's context in a plugin, finalized on destruction. Any thread may call it. A call that fails
// turns the profiler off, with a warning: it then wants no new events, but still hears the end of the old
// ones.
class Profiler {
 public:
  virtual ~Profiler() = default;

  virtual const std::string& name() const = 0;

  // The types of event that the plugin asks for just now and its version knows, with their ancestors.
  virtual int wanted_events() const = 0;

  // Null if the plugin declines the event.
  virtual void* start(EventDescriptor& event) noexcept = 0;

  // A state that the plugin's version lacks is withheld.
  virtual void record(void* event, EventState state, StateArguments* arguments) noexcept = 0;
  virtual void stop(void* event) noexcept = 0;

  // Through Weft's extension. An issue gives the plugin's note for the end, or nothing if it is turned off.
  virtual bool hears_calls() const = 0;
  virtual std::optional<uint64_t> issue_call(const weftProfilerCall_t& call) noexcept = 0;
  virtual void end_call(const weftProfilerCall_t& call, uint64_t note) noexcept = 0;

  // Why it was turned off; empty if it was not.
  virtual std::string failure() const = 0;
};

inline constexpr size_t kMostProfilers = 8;

// What NCCL_PROFILER_PLUGIN asks for, or else the implicit profiler, if any. Warns of those it cannot use.
std::vector<Finding> find_profilers(const Library* net);

// Calls its init, and throws if that fails.
std::unique_ptr<Profiler> open_profiler(const Table& table, const ProfilerJob& job);

// Tries every candidate, in order, for `weft info`.
std::vector<Finding> survey_profilers(const Library* net);

}  // namespace weft::plugin
