#include "gpu/emulator/tasks.h"

#include <algorithm>
#include <utility>

#include "base/thread.h"

namespace weft::test::emulator {

std::shared_ptr<Task> Scheduler::submit(int device, const Tasks& after, std::function<void()> body) {
  auto task = std::make_shared<Task>(Task{device, std::move(body)});
  const std::lock_guard lock(mutex_);
  for (const auto& earlier : after) {
    if (earlier->has_ended) continue;
    earlier->followers.push_back(task);
    ++task->awaited;
  }
  if (task->awaited == 0) start(task);
  unfinished_.insert(task);
  return task;
}

bool Scheduler::have_ended(const Tasks& tasks) {
  const std::lock_guard lock(mutex_);
  return std::all_of(tasks.begin(), tasks.end(), [](const auto& task) { return task->has_ended; });
}

void Scheduler::await(const Tasks& tasks) {
  std::unique_lock lock(mutex_);
  for (const auto& task : tasks) ended_.wait(lock, [&] { return task->has_ended; });
}

void Scheduler::await_device(int device) {
  std::unique_lock lock(mutex_);
  for (const auto& task : Tasks(unfinished_.begin(), unfinished_.end())) {
    ended_.wait(lock, [&] { return task->has_ended || task->device != device; });
  }
}

size_t Scheduler::unfinished() {
  const std::lock_guard lock(mutex_);
  return unfinished_.size();
}

void Scheduler::start(std::shared_ptr<Task> first) {
  start_thread("emulated-stream", [this, first = std::move(first)] {
    for (auto task = first; task != nullptr; task = finish(task)) std::exchange(task->body, nullptr)();
  }).detach();
}

// Returns a task for the same thread to go on with.
std::shared_ptr<Task> Scheduler::finish(const std::shared_ptr<Task>& task) {
  const std::lock_guard lock(mutex_);
  task->has_ended = true;
  unfinished_.erase(task);
  ended_.notify_all();
  std::shared_ptr<Task> next;
  for (const auto& follower : std::exchange(task->followers, {})) {
    if (--follower->awaited > 0) continue;
    if (next != nullptr) start(next);
    next = follower;
  }
  return next;
}

}  // namespace weft::test::emulator
