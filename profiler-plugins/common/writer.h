#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace weft::profilers {

// Keeps a file current from a thread of its own, for as long as the process has communicators.
class Writer {
 public:
  // No two of them run at once.
  struct Duties {
    std::function<void()> open;  // Before the first communicator, and again after each close.
    std::function<void()> write;
    std::function<void()> close;  // After the last.
  };

  Writer(const char* thread_name, std::chrono::milliseconds period, Duties duties)
      : thread_name_(thread_name), period_(period), duties_(std::move(duties)) {}

  // Held by each communicator. The file is current once it has been destroyed.
  class Use {
   public:
    explicit Use(Writer& writer);
    Use(const Use&) = delete;
    ~Use();

   private:
    Writer& writer_;
  };

  // Asks for a write before the period is over.
  void hurry();

  // For a process that exits with communicators: writes once more, and leaves no write half done.
  void before_exit();

 private:
  void start();
  void stop();
  void run();

  const char* thread_name_;
  std::chrono::milliseconds period_;
  Duties duties_;

  std::mutex users_mutex_;  // Its holder alone starts and stops the thread.
  int users_ = 0;
  std::thread thread_;

  std::mutex duty_mutex_;

  std::mutex wake_mutex_;
  std::condition_variable wake_;
  bool is_hurried_ = false;
  bool is_stopping_ = false;
};

}  // namespace weft::profilers
