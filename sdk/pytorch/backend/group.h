#pragma once

#include <map>
#include <memory>
#include <optional>

#include "gpu_queue.h"
#include "joint_work.h"
#include "lanes.h"
#include "mail.h"
#include "profiling.h"

namespace weft::pytorch {

// One rank's side of a process group: it sends each call to the host's lanes or to the GPU.
class Group {
 public:
  using Work = c10::intrusive_ptr<c10d::Work>;

  // PyTorch lists no ranks for the default group.
  Group(std::string comm_name, std::vector<int64_t> global_ranks, std::shared_ptr<Communicator> host,
        Timeout timeout);

  void serve(const c10d::Backend& backend) { identity_.backend = &backend; }
  const std::vector<int64_t>& global_ranks() const { return identity_.global_ranks; }
  Seat seat() const { return identity_.seat; }
  std::vector<int> lost_ranks() const { return host_->lost_ranks(); }
  Timeout timeout() const { return timeout_; }
  void set_timeout(Timeout timeout) { timeout_ = timeout; }
  uint64_t calls_made() const { return calls_made_; }

  // A call that is not asynchronous gives no work, as with NCCL. A negative timeout means the group's.
  Work issue(Call call, bool is_async, Timeout timeout);
  Work barrier(bool is_async, Timeout timeout);

  // With `tag` below 0, they are the backend's own.
  Work send(const at::Tensor& tensor, int peer, int tag, Timeout timeout);
  Work receive(const at::Tensor& tensor, int peer, int tag, Timeout timeout);

  void start_coalescing();
  Work end_coalescing();

  std::unique_ptr<Group> shrink(const std::vector<int64_t>& excluded, int flags, Timeout timeout);

  // Waits for all calls but receives, which a peer need never answer.
  void drain(const char* title);
  void stop(const std::string& cause) { host_->stop(cause); }
  void shut_down();
  void abort();
  c10d::ErrorType state();

 private:
  struct Batch {
    JointWork::Parts works;
    std::vector<Transfer> on_gpu;
  };

  Lanes::Work make_work(Call call, LaneId lane, uint64_t sequence, Timeout timeout);
  void admit(const char* title);
  Work noted(Work work);
  Work transfer_on_gpu(const Kind& kind, Transfer transfer, int tag);
  GpuQueue& gpu_for(const at::Tensor& tensor);
  GpuQueue* gpu() const { return published_gpu_; }
  Inbox& inbox(int peer);

  Identity identity_;
  std::string comm_name_;
  bool is_default_ = identity_.global_ranks.empty();
  int forks_at_birth_;
  std::atomic<Timeout> timeout_;
  std::atomic<uint64_t> calls_made_ = 0;
  std::shared_ptr<Communicator> host_;
  std::shared_ptr<Lanes> lanes_ = std::make_shared<Lanes>();
  std::optional<GpuQueue> gpu_;
  std::atomic<GpuQueue*> published_gpu_ = nullptr;
  std::mutex mutex_;  // For the next two.
  std::map<int, std::shared_ptr<Inbox>> inboxes_;
  std::optional<Batch> batch_;
};

}  // namespace weft::pytorch
