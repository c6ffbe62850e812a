// One UCP worker serves all of a process's connections on a device. A worker costs descriptors and, on RDMA,
// tens of megabytes; and with only one, a thread that drives both ends of a connection advances both.
#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <weft/detail/socket_address.hpp>

#include "library.h"

namespace weft::ucx {

using Clock = std::chrono::steady_clock;

class Door;
class Endpoint;

class Worker {
 public:
  // Held around each use of the worker, and of its listeners, endpoints and requests.
  class Turn {
   public:
    explicit Turn(Worker& worker) : lock_(worker.mutex_) {}

   private:
    std::lock_guard<std::mutex> lock_;
    LogCapture capture_;
  };

  Worker(std::shared_ptr<ucp_context> context, const detail::SocketAddress& local, bool has_rdma);
  Worker(const Worker&) = delete;
  ~Worker();

  // These take a turn themselves. Over TCP, memory needs no registration and gets a null one.
  ucp_mem_h register_memory(std::span<std::byte> memory);
  void deregister_memory(ucp_mem_h registration);
  void await_closings();

  ucp_worker_h get() const { return worker_.get(); }
  Door& door() const { return *door_; }

  // Returns whether anything happened.
  bool progress() {
    was_progressed_ = true;
    return ucp().worker_progress(get()) > 0;
  }

  // Until nothing more happens, or for a moment if other connections keep it busy.
  void catch_up();

  // Closes it in the background, once the peer has all that was sent or has had its time to take it.
  void close_later(std::unique_ptr<Endpoint> endpoint) noexcept;

  // For a failure that too low a limit on locked memory could explain.
  std::string memory_advice() const;

 private:
  struct Closing;

  void advance_closings();
  void stand_in();

  std::shared_ptr<ucp_context> context_;
  bool has_rdma_;
  std::unique_ptr<ucp_worker, void (*)(ucp_worker_h)> worker_{nullptr, ucp().worker_destroy};
  std::unique_ptr<Door> door_;
  std::list<Closing> closings_;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool was_progressed_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace weft::ucx
