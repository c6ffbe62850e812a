// A profiler that adds up the time of each kind of collective, and prints it when the communicator ends.
#include <array>
#include <cstdio>
#include <map>
#include <mutex>
#include <string>
#include <weft/sdk/profiler.hpp>

namespace {

using namespace weft::sdk;

// Each communicator gets one, and several threads call it.
class Profiler {
 public:
  static constexpr int kEvents = ncclProfileColl | ncclProfileKernelCh;

  explicit Profiler(const ProfilerJob& job) : rank_(job.rank) {}

  ~Profiler() {
    for (const auto& [function, total] : totals_) {
      std::fprintf(stderr, "%s: rank %d: %zu %s in %.1f us\n", "@NAME@", rank_, total.calls, function.c_str(),
                   static_cast<double>(total.nanoseconds) / 1e3);
    }
  }

  // A Coll says what was queued. The work itself is its KernelCh, which starts later.
  EventId start(const Event& event, EventId parent) {
    const std::lock_guard lock(mutex_);
    if (event.type == ncclProfileColl) {
      Total& total = totals_[event.coll.func];
      ++total.calls;
      call(++last_id_) = {&total};
      return last_id_;
    }
    if (event.type == ncclProfileKernelCh && event.kernelCh.channelId == 0 && parent != 0) {
      call(parent).began = event.kernelCh.pTimer;
      return parent;
    }
    return 0;
  }

  // This state marks completion. A call that fails or is aborted is stopped without it.
  void record(EventId id, EventState state, const EventArguments& arguments) {
    const std::lock_guard lock(mutex_);
    if (state == ncclProfilerKernelChStop)
      call(id).total->nanoseconds += arguments.kernelCh.pTimer - call(id).began;
  }

 private:
  struct Total {
    size_t calls = 0;
    uint64_t nanoseconds = 0;
  };
  struct Call {
    Total* total = nullptr;
    uint64_t began = 0;
  };

  // A ring keeps the memory bounded.
  Call& call(EventId id) { return recent_[id % recent_.size()]; }

  int rank_;
  std::mutex mutex_;
  std::map<std::string, Total> totals_;
  std::array<Call, 4096> recent_;
  EventId last_id_ = 0;
};

}  // namespace

WEFT_EXPORT_PROFILER(Profiler, "@NAME@");
