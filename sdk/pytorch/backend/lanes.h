#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "host_work.h"

namespace weft::pytorch {

// Runs a group's calls on CPU tensors: those of one lane in order, and different lanes side by side. Threads
// come as they are needed and leave when idle. A caller that would only wait runs its call itself.
class Lanes : public std::enable_shared_from_this<Lanes> {
 public:
  using Work = c10::intrusive_ptr<HostWork>;

  // Queues the work. It advances without the caller.
  void add(const Work& work);

  // Runs it on this thread if its lane is free, and otherwise queues it.
  void run_or_add(const Work& work);

  // Runs it on this thread if it is next, and no other thread has begun it.
  void help(const HostWork& work);

  // The last work that is queued or running in each lane.
  std::vector<Work> tails();

  // Threads no longer linger once they are idle.
  void dismiss_threads();

  // Until no thread of the process's groups touches a tensor or a callback, which may need Python.
  static void await_quiet();

 private:
  struct Lane {
    std::deque<Work> queue;  // The first stays until it has run.
    bool busy = false;

    bool wants_thread() const { return !busy && !queue.empty(); }
  };

  void run_first(Lane& lane, std::unique_lock<std::mutex>& lock);
  void call_thread();
  void serve();

  std::mutex mutex_;
  std::condition_variable work_came_;
  std::map<LaneId, Lane> lanes_;
  ptrdiff_t idle_threads_ = 0;
  bool is_dismissed_ = false;
};

}  // namespace weft::pytorch
