#include "group.h"

#include <pthread.h>

#include <numeric>

#include "arguments.h"
#include "movement.h"

namespace weft::pytorch {
namespace {

int forks = 0;  // Between the first process and this one.
[[maybe_unused]] const int counted_by_children = pthread_atfork(nullptr, nullptr, [] { ++forks; });

}  // namespace

Group::Group(std::string comm_name, std::vector<int64_t> global_ranks, std::shared_ptr<Communicator> host,
             Timeout timeout)
    : identity_{nullptr, std::move(global_ranks), host->seat()},
      comm_name_(std::move(comm_name)),
      forks_at_birth_(forks),
      timeout_(timeout),
      host_(std::move(host)) {
  if (is_default_) {
    identity_.global_ranks.resize(seat().size);
    std::iota(identity_.global_ranks.begin(), identity_.global_ranks.end(), 0);
  }
  host_->set_global_ranks(identity_.global_ranks);
}

void Group::admit(const char* title) {
  TORCH_CHECK_WITH(DistBackendError, !is_in_signal_handler(), title,
                   ": a signal handler cannot make a call while the one that it interrupted goes on");
  TORCH_CHECK_WITH(DistBackendError, forks_at_birth_ == forks, title,
                   ": a forked process cannot use its parent's group");
  host_->expect_running(title);
  ++calls_made_;
}

Lanes::Work Group::make_work(Call call, LaneId lane, uint64_t sequence, Timeout timeout) {
  return c10::make_intrusive<HostWork>(std::move(call), HostWork::Place{host_, lanes_, lane, sequence},
                                       timeout < Timeout::zero() ? timeout_.load() : timeout);
}

Group::Work Group::noted(Work work) {
  const std::lock_guard lock(mutex_);
  if (batch_) batch_->works.push_back(work);
  return work;
}

Group::Work Group::issue(Call call, bool is_async, Timeout timeout) {
  admit(call.kind->title);
  GpuQueue* const queue =
      call.sample().defined() && !call.sample().is_cpu() ? &gpu_for(call.sample()) : nullptr;
  const uint64_t sequence = (queue != nullptr ? queue->comm() : *host_).take_places({}, call.weft_calls);
  const ProfiledCall profiled(identity_, call, {}, sequence, is_async);
  if (queue != nullptr) {
    Work work = queue->launch(call, is_async, sequence);
    return is_async ? noted(std::move(work)) : nullptr;
  }
  Lanes::Work work = make_work(std::move(call), {}, sequence, timeout);
  if (is_async) {
    lanes_->add(work);
    return noted(std::move(work));
  }
  lanes_->run_or_add(work);
  work->wait(kNoTimeout);
  return nullptr;
}

// It is the host's, so a rank needs no GPU for it. One that has used its GPU first waits for those calls.
Group::Work Group::barrier(bool is_async, Timeout timeout) {
  Call call = calls::barrier();
  if (GpuQueue* queue = gpu()) {
    const Timeout limit = timeout < Timeout::zero() ? timeout_.load() : timeout;
    call.body = [drain = queue->drainer(call.kind->title, limit), body = std::move(call.body)](
                    const Wire& wire, const Call& self) {
      drain();
      body(wire, self);
    };
  }
  return issue(std::move(call), is_async, timeout);
}

Inbox& Group::inbox(int peer) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Inbox>& found = inboxes_[peer];
  if (!found) found = std::make_shared<Inbox>(peer, peer == seat().rank);
  return *found;
}

Group::Work Group::send(const at::Tensor& tensor, int peer, int tag, Timeout timeout) {
  admit(kSend.title);
  if (!tensor.is_cpu()) return transfer_on_gpu(kSend, {tensor, peer, true}, tag);
  const LaneId lane{LaneId::sends, peer};
  Call call = inbox(peer).send(tensor, tag);
  const uint64_t sequence = host_->take_places(lane, call.weft_calls) + 1;  // The envelope goes first.
  const ProfiledCall profiled(identity_, call, lane, sequence, true);
  Lanes::Work work = make_work(std::move(call), lane, sequence, timeout);
  lanes_->add(work);
  return noted(std::move(work));
}

Group::Work Group::receive(const at::Tensor& tensor, int peer, int tag, Timeout timeout) {
  admit(kReceive.title);
  if (!tensor.is_cpu()) return transfer_on_gpu(kReceive, {tensor, peer, false}, tag);
  const LaneId lane{LaneId::receives, peer};
  Lanes::Work work = inbox(peer).receive(tensor, tag, [&](Call call) {
    const uint64_t sequence = host_->take_places(lane, call.weft_calls) + 1;
    const ProfiledCall profiled(identity_, call, lane, sequence, true);
    return make_work(std::move(call), lane, sequence, timeout);
  });
  if (peer != seat().rank && !work->isCompleted()) lanes_->add(work);
  return noted(std::move(work));
}

Group::Work Group::transfer_on_gpu(const Kind& kind, Transfer transfer, int tag) {
  TORCH_CHECK_NOT_IMPLEMENTED(tag == 0, "tag is ", tag,
                              ", but Weft pairs GPU tensors in order, with no tags");
  GpuQueue& queue = gpu_for(transfer.tensor);
  const LaneId lane{transfer.is_send ? LaneId::sends : LaneId::receives, transfer.peer};
  const uint64_t sequence = queue.comm().take_places(lane, 1);
  const Call call = transfer_together(kind, {transfer});
  const ProfiledCall profiled(identity_, call, lane, sequence, true);
  if (const std::lock_guard lock(mutex_); batch_) {
    batch_->on_gpu.push_back(std::move(transfer));
    return nullptr;
  }
  return queue.launch(call, true, sequence);
}

void Group::start_coalescing() {
  const std::lock_guard lock(mutex_);
  batch_.emplace();
}

Group::Work Group::end_coalescing() {
  static constexpr Kind kKind{"weft:coalesced", "coalesced", c10d::OpType::COALESCED};
  std::unique_lock lock(mutex_);
  TORCH_CHECK(batch_, "endCoalescing has no startCoalescing");
  Batch batch = *std::exchange(batch_, std::nullopt);
  lock.unlock();
  if (!batch.on_gpu.empty())
    batch.works.push_back(gpu()->launch(transfer_together(kKind, std::move(batch.on_gpu)), true, 0));
  return c10::make_intrusive<JointWork>(seat().rank, std::move(batch.works));
}

// The id goes over the host's communicator, so a rank that dies or does not come is named.
GpuQueue& Group::gpu_for(const at::Tensor& tensor) {
  if (gpu() == nullptr) {
    const at::Tensor bytes = at::empty({sizeof(ncclUniqueId)}, at::kByte);
    auto& id = *static_cast<ncclUniqueId*>(bytes.mutable_data_ptr());
    if (seat().rank == 0) id = fresh_id();
    issue(calls::broadcast(bytes, 0, seat()), false, timeout_);
    auto comm = Communicator::join(tensor.device(), id, seat(), comm_name_, timeout_);
    comm->set_global_ranks(identity_.global_ranks);
    published_gpu_ = &gpu_.emplace(tensor.device(), std::move(comm));
  }
  TORCH_CHECK_VALUE(tensor.device() == gpu()->device(), "tensor is on device ", tensor.device(),
                    ", but this rank of the group has ", gpu()->device());
  return *gpu();
}

std::unique_ptr<Group> Group::shrink(const std::vector<int64_t>& excluded, int flags, Timeout timeout) {
  const std::string name = comm_name_ + ":shrunk";
  std::vector<int64_t> staying;
  std::vector<int> leaving;
  leaving.reserve(excluded.size());
  for (const int64_t rank : excluded) leaving.push_back(checked_rank("a rank to exclude", rank, seat()));
  for (int rank = 0; rank < seat().size && !is_default_; ++rank) {
    if (std::ranges::count(leaving, rank) == 0) staying.push_back(identity_.global_ranks[rank]);
  }
  if (flags == NCCL_SHRINK_DEFAULT) {
    drain("weft:shrink");
  } else if (GpuQueue* queue = gpu()) {
    queue->comm().stop("the group was shrunk");
  }
  auto host = host_->shrink(std::move(leaving), flags, name, timeout);
  return std::make_unique<Group>(name, std::move(staying), std::move(host), timeout);
}

void Group::drain(const char* title) {
  for (const Lanes::Work& work : lanes_->tails()) {
    if (work->lane().traffic != LaneId::receives) work->await(kNoTimeout);
  }
  if (GpuQueue* queue = gpu()) queue->drainer(title, timeout_)();
}

void Group::shut_down() {
  if (forks_at_birth_ != forks) return;
  if (is_in_signal_handler()) return abort();
  try {
    drain("weft:shutdown");
  } catch (...) {
    abort();
    throw;
  }
  if (!lanes_->tails().empty()) return abort();
  if (GpuQueue* queue = gpu()) queue->comm().destroy();
  host_->destroy();
  lanes_->dismiss_threads();
}

void Group::abort() {
  if (forks_at_birth_ != forks) return;
  if (GpuQueue* queue = gpu()) queue->comm().abort();
  host_->abort();
  lanes_->dismiss_threads();
}

c10d::ErrorType Group::state() {
  const c10d::ErrorType on_host = host_->state();
  return on_host == c10d::ErrorType::SUCCESS && gpu() != nullptr ? gpu()->comm().state() : on_host;
}

}  // namespace weft::pytorch
