#pragma once

#include <list>
#include <thread>

#include "bootstrap/family.h"
#include "comm/config.h"
#include "gpu/device.h"

namespace weft::comm {

class Communicator;

// Where a split or a shrink has taken a communicator from. See weftProfilerComm_t.
struct Lineage {
  uint64_t parent = 0;
  std::vector<int> members;  // Empty without a parent.
};

// Frees it on another thread, and leaves it to that thread if a plugin or a device takes too long.
struct Release {
  void operator()(Communicator* comm) const noexcept;
};
using CommunicatorPtr = std::unique_ptr<Communicator, Release>;

// The children that one rank is making. They share nothing with it, and it forgets them once they are made.
class Offspring {
 public:
  // A split or a shrink. It has a thread, since a child's plugins start only once its size is known.
  class Labor {
   public:
    void await() const;  // Throws its error.

   private:
    friend class Offspring;
    std::atomic<bool> over_ = false;
    std::optional<Error> error_;
  };

  struct Order {
    bootstrap::Division division;
    Config config;
    std::function<void(CommunicatorPtr)> deliver;  // Not called for NCCL_SPLIT_NOCOLOR.
  };

  // Requires the control lock. Nothing else here does, except where it says so.
  Offspring(Communicator& parent, bootstrap::Mesh& mesh);
  Offspring(const Offspring&) = delete;
  ~Offspring();

  // If it is `polled`, the parent's state tells how it goes.
  std::shared_ptr<const Labor> divide(Order order, bool polled);

  bootstrap::JobId invite();

  // Returns a child that has begun to join. Without an id, it first waits for some rank to invite.
  CommunicatorPtr grow(const std::optional<bootstrap::JobId>& id, int ranks, Config config);

  // Empty unless a polled division is in progress, or one of the latest has failed.
  std::optional<ncclResult_t> state();
  void forget_errors();  // Of those that have ended.

  void drain();
  void call_off(const Error& error) noexcept { family_->call_off_all(error); }  // Requires the control lock.

 private:
  struct Worker {
    std::shared_ptr<Labor> labor;
    bool polled;
    std::thread thread;
  };

  void bear(bootstrap::Birth& birth, const Order& order);
  CommunicatorPtr begin_child(bootstrap::Birth& birth, int ranks, int rank, Config config, Lineage lineage);
  void end(bootstrap::Birth& birth);
  void forget_workers();

  Communicator& parent_;
  bootstrap::LockedPtr<bootstrap::Family> family_;
  std::atomic<bool> is_polled_ = false;  // Spares the lock to those who poll only for data calls.
  std::mutex mutex_;
  std::list<Worker> workers_;
};

}  // namespace weft::comm
