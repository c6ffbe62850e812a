// The process's control thread. It runs while it has clients, and never enters a plugin.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "base/memory.h"
#include "base/waiter.h"

namespace weft::bootstrap {

// One lock guards everything that the control thread touches. The thread holds it whenever it calls out, and
// other threads take it to do the same things directly: every other class in this folder requires it.
class ControlLock {
 public:
  ControlLock();
  ControlLock(const ControlLock&) = delete;
  ~ControlLock();  // Ends the thread if its last client has gone.

 private:
  std::unique_lock<std::mutex> lock_;
};

struct DeleteUnderLock {
  void operator()(auto* object) const {
    const ControlLock lock;
    delete object;
  }
};
template <typename T>
using LockedPtr = std::unique_ptr<T, DeleteUnderLock>;

class LoopClient {
 public:
  LoopClient();
  LoopClient(const LoopClient&) = delete;
  virtual ~LoopClient();

  // Called after each batch of events, and at least ten times a second.
  virtual void tick(Clock::time_point now) noexcept = 0;

  // Hands a client to the loop, which destroys it once it has finished.
  static void release(std::unique_ptr<LoopClient> client);
  static std::span<const std::unique_ptr<LoopClient>> released();
  virtual bool finished() const { return false; }
};

// A client's socket, with what to do when it is ready. A forked child closes its copy at once, so that the
// child cannot hide its parent's death.
class WatchedSocket {
 public:
  enum class Interest { none, read, read_write };

  WatchedSocket(Fd socket, Interest interest, std::function<void()> on_ready);
  WatchedSocket(const WatchedSocket&) = delete;
  ~WatchedSocket() { close(); }

  int fd() const { return socket_.get(); }
  bool is_open() const { return static_cast<bool>(socket_); }
  void watch(Interest interest);
  void replace(Fd socket, Interest interest);
  void close();  // Safe inside the callback, which destruction is not.

 private:
  friend class Loop;

  Fd socket_;
  uint64_t id_;
  Interest interest_ = Interest::none;
  std::function<void()> on_ready_;
};

}  // namespace weft::bootstrap
