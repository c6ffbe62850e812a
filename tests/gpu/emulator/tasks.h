// Runs tasks as soon as those before them have ended. Threads exist only while tasks run.
#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

namespace weft::test::emulator {

struct Task;
using Tasks = std::vector<std::shared_ptr<Task>>;

struct Task {
  int device = 0;
  std::function<void()> body;
  size_t awaited = 0;
  bool has_ended = false;
  Tasks followers;
};

class Scheduler {
 public:
  std::shared_ptr<Task> submit(int device, const Tasks& after, std::function<void()> body);

  bool have_ended(const Tasks& tasks);
  void await(const Tasks& tasks);

  // Waits for what has been submitted so far.
  void await_device(int device);

  size_t unfinished();

 private:
  void start(std::shared_ptr<Task> first);
  std::shared_ptr<Task> finish(const std::shared_ptr<Task>& task);

  std::mutex mutex_;
  std::condition_variable ended_;
  std::set<std::shared_ptr<Task>> unfinished_;
};

}  // namespace weft::test::emulator
