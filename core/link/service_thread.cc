#include "link/service_thread.h"

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <utility>

#include <weft/detail/per_process.hpp>
#include "base/thread.h"

namespace weft::link {
namespace {

using namespace std::chrono_literals;

struct Current {
  std::mutex mutex;
  std::weak_ptr<ServiceThread> thread;
};

}  // namespace

struct ServiceThread::Queue {
  void serve() {
    constexpr std::chrono::microseconds kShortestPause = 20us;
    constexpr std::chrono::microseconds kLongestPause = 10ms;
    std::list<std::function<bool()>> active;
    auto pause = kShortestPause;
    for (;;) {
      {
        std::unique_lock lock(mutex);
        if (active.empty()) {
          changed.wait(lock, [&] { return nudged || stopping; });
        } else {
          changed.wait_for(lock, pause, [&] { return nudged; });
        }
        pause = std::exchange(nudged, false) ? kShortestPause : std::min(2 * pause, kLongestPause);
        active.splice(active.end(), posted);
        if (active.empty() && stopping) return;
      }
      for (auto task = active.begin(); task != active.end();)
        task = (*task)() ? active.erase(task) : std::next(task);
    }
  }

  template <typename Change>
  void update(Change change) {
    const std::lock_guard lock(mutex);
    change();
    nudged = true;
    changed.notify_one();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::list<std::function<bool()>> posted;
  bool nudged = false;
  bool stopping = false;
  std::atomic<bool> stuck = false;
};

std::shared_ptr<ServiceThread> ServiceThread::acquire() {
  auto& current = per_process<Current>();
  const std::lock_guard lock(current.mutex);
  std::shared_ptr<ServiceThread> thread = current.thread.lock();
  if (!thread || thread->queue_->stuck) current.thread = thread = std::make_shared<ServiceThread>();
  return thread;
}

ServiceThread::ServiceThread()
    : queue_(std::make_shared<Queue>()),
      thread_(start_thread("weft-service", [queue = queue_] { queue->serve(); })) {}

ServiceThread::~ServiceThread() {
  queue_->update([&] { queue_->stopping = true; });
  if (queue_->stuck) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

void ServiceThread::post(std::function<bool()> task) {
  queue_->update([&] { queue_->posted.push_back(std::move(task)); });
}

void ServiceThread::nudge() {
  queue_->update([] {});
}

void ServiceThread::mark_stuck() { queue_->stuck = true; }

}  // namespace weft::link
