#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "call.h"
#include "patience.h"

namespace weft::pytorch {

inline constexpr const char* kInterrupted = "this rank was interrupted in a call";

// As in Weft, the collectives have one order, and the sends to and receives from each peer have theirs.
struct LaneId {
  enum Traffic { collectives, sends, receives } traffic = collectives;
  int peer = 0;

  bool operator<(const LaneId& other) const {
    return std::pair(traffic, peer) < std::pair(other.traffic, other.peer);
  }
};

ncclUniqueId fresh_id();

// Owns one of Weft's communicators. A call that fails stops it for good, since this rank's next call would
// otherwise meet the peers' previous one.
class Communicator {
 public:
  // Says why the other ranks will never all come, or nothing.
  using Obstacle = std::function<std::optional<std::string>()>;

  // Both wait for the other ranks.
  static std::shared_ptr<Communicator> join(c10::Device device, const ncclUniqueId& id, Seat seat,
                                            const std::string& name, Timeout timeout,
                                            const Obstacle& obstacle = {});
  std::shared_ptr<Communicator> shrink(std::vector<int> excluded, int flags, const std::string& name,
                                       Timeout timeout);

  Communicator(ncclComm_t handle, Seat seat) : handle_(handle), seat_(seat) {}
  Communicator(const Communicator&) = delete;
  ~Communicator() { destroy(); }

  Seat seat() const { return seat_; }

  // Before the first call. Errors then say who their ranks are in the job.
  void set_global_ranks(std::vector<int64_t> ranks) { global_ranks_ = std::move(ranks); }

  // Throws DistBackendError. After an interrupt, the caller throws what `patience` holds.
  void run(const Call& call, Patience& patience, void* stream = nullptr);

  void expect_running(const char* title) const;

  // These also notice a failure outside any call, such as a kernel's.
  c10d::ErrorType state();
  void expect_healthy(const char* title) {
    if (state() != c10d::ErrorType::SUCCESS) expect_running(title);
  }

  // Those that are known to have died, left or been cut off.
  std::vector<int> lost_ranks() const;

  // Ends the calls under way, and keeps the handle for a shrink.
  void stop(const std::string& cause, c10d::ErrorType type = c10d::ErrorType::COMM_ERROR);

  void abort();
  void destroy();

  // Counts calls as Weft will, and gives the sequence number of the first.
  uint64_t take_places(LaneId lane, size_t weft_calls);

 private:
  void note(const std::string& cause, c10d::ErrorType type);
  void release(ncclResult_t (*function)(ncclComm_t), const char* cause);

  ncclComm_t handle_;  // Weft refuses a stale one, so threads may race with its end.
  Seat seat_;
  std::vector<int64_t> global_ranks_;
  std::mutex counting_;
  std::map<LaneId, uint64_t> calls_;
  std::once_flag noted_;
  std::string cause_;  // The first. It is written before `stopped_`.
  std::atomic<c10d::ErrorType> stopped_ = c10d::ErrorType::SUCCESS;
  std::atomic<bool> released_ = false;
};

}  // namespace weft::pytorch
