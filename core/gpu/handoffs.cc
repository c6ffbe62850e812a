#include "gpu/handoffs.h"

#include <algorithm>

namespace weft::gpu {

// A rank's launches run one after another, so one that waits for nothing still ties its stream to the next.
void Handoffs::hand_over(const Job& job, std::span<const Stream> streams) {
  std::unique_lock lock(mutex_);
  if (jobs_.size() >= next_sweep_) {
    std::erase_if(jobs_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * jobs_.size() + 1;
  }
  const uint64_t ticket = ++last_ticket_;
  jobs_.emplace(ticket, job);
  lock.unlock();
  await(nullptr, streams.subspan(1));
  engine_.launch_handoff(streams.front(), ticket, job);
}

void Handoffs::await(const Job& job, std::span<const Stream> streams) {
  for (Stream stream : streams) engine_.launch_handoff(stream, 0, job);
}

void Handoffs::copy(std::byte* to, const std::byte* from, size_t bytes) {
  engine_.device().call("copy a put", &Module::copy, to, from, bytes);
}

bool Handoffs::serve() {
  Status& status = engine_.status();
  if (current_) {
    if (!std::all_of(current_->begin(), current_->end(), std::mem_fn(&host::Transfer::has_ended)))
      return false;
    current_.reset();
    std::atomic_ref(status.served).store(served_, std::memory_order_release);
    return true;
  }
  const uint32_t handed_over = std::atomic_ref(status.handed_over).load(std::memory_order_acquire);
  if (std::exchange(served_, handed_over) == handed_over) return false;
  {
    const std::lock_guard lock(mutex_);
    const auto known = jobs_.find(std::atomic_ref(status.ticket).load(std::memory_order_relaxed));
    if (known != jobs_.end()) current_ = known->second.lock();
  }
  if (!current_) return false;  // Its launches have been aborted.
  for (host::Transfer& transfer : *current_) transfer.via->begin(transfer);
  return true;
}

}  // namespace weft::gpu
