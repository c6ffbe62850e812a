#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace weft::link {

// The process's thread for plugin calls that may block. It lives as long as somebody holds it, because some
// plugins tie their endpoints to the thread that made them.
class ServiceThread {
 public:
  static std::shared_ptr<ServiceThread> acquire();

  ServiceThread();
  ServiceThread(const ServiceThread&) = delete;
  ~ServiceThread();

  // Runs the task, in turn with the others, until it returns true, and then destroys it on this thread.
  void post(std::function<bool()> task);

  // Says that a waiting task can now go on.
  void nudge();

  // The thread is stuck in a plugin, so nobody is to acquire it or wait for its end.
  void mark_stuck();

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;
  std::thread thread_;
};

}  // namespace weft::link
