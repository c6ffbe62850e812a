#include "lanes.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <thread>

namespace weft::pytorch {
namespace {

using namespace std::chrono_literals;

constexpr auto kLinger = 10s;

// Works that are queued or running in this process, and threads that have yet to let go of theirs.
std::atomic<int> unsettled = 0;
[[maybe_unused]] const int forgotten_by_children = pthread_atfork(nullptr, nullptr, [] { unsettled = 0; });

}  // namespace

void Lanes::add(const Work& work) {
  const std::lock_guard lock(mutex_);
  Lane& lane = lanes_[work->lane()];
  lane.queue.push_back(work);
  ++unsettled;
  if (lane.queue.size() == 1) call_thread();
}

void Lanes::run_or_add(const Work& work) {
  std::unique_lock lock(mutex_);
  Lane& lane = lanes_[work->lane()];
  lane.queue.push_back(work);
  ++unsettled;
  if (lane.queue.size() == 1) run_first(lane, lock);
}

void Lanes::help(const HostWork& work) {
  std::unique_lock lock(mutex_);
  Lane& lane = lanes_[work.lane()];
  if (lane.wants_thread() && lane.queue.front().get() == &work) run_first(lane, lock);
}

std::vector<Lanes::Work> Lanes::tails() {
  const std::lock_guard lock(mutex_);
  std::vector<Work> found;
  for (const auto& [id, lane] : lanes_) {
    if (!lane.queue.empty()) found.push_back(lane.queue.back());
  }
  return found;
}

// Returns unlocked. The lane goes on before the future's callbacks run, since they may wait for later calls.
void Lanes::run_first(Lane& lane, std::unique_lock<std::mutex>& lock) {
  const Work work = lane.queue.front();
  lane.busy = true;
  lock.unlock();
  const std::exception_ptr error = work->run();
  lock.lock();
  lane.busy = false;
  lane.queue.pop_front();
  if (lane.wants_thread()) call_thread();
  lock.unlock();
  work->end(error);
  --unsettled;
}

void Lanes::call_thread() {
  const auto waiting =
      std::ranges::count_if(lanes_, [](const auto& one) { return one.second.wants_thread(); });
  if (waiting <= idle_threads_) return work_came_.notify_one();
  std::thread([self = shared_from_this()] { self->serve(); }).detach();
  ++idle_threads_;
}

void Lanes::serve() {
  pthread_setname_np(pthread_self(), "weft-torch");
  std::unique_lock lock(mutex_);
  auto next = lanes_.end();
  const auto find_work = [&] {
    next = std::ranges::find_if(lanes_, [](const auto& one) { return one.second.wants_thread(); });
    return next != lanes_.end();
  };
  while (work_came_.wait_for(lock, kLinger, [&] { return find_work() || is_dismissed_; }) &&
         next != lanes_.end()) {
    --idle_threads_;
    ++unsettled;
    run_first(next->second, lock);
    --unsettled;
    lock.lock();
    ++idle_threads_;
  }
  --idle_threads_;
}

void Lanes::dismiss_threads() {
  const std::lock_guard lock(mutex_);
  is_dismissed_ = true;
  work_came_.notify_all();
}

void Lanes::await_quiet() {
  const auto limit = std::chrono::steady_clock::now() + 10s;  // A callback may never return.
  while (unsettled > 0 && std::chrono::steady_clock::now() < limit) std::this_thread::sleep_for(1ms);
}

}  // namespace weft::pytorch
