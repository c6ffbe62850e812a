#include "gpu/rank_memory.h"

namespace weft::gpu {

template <typename T>
T* RankMemory::make(size_t count, Memory kind) {
  return static_cast<T*>(kept_.emplace_back(allocate(device_, kind, count * sizeof(T))).get());
}

RankMemory::RankMemory(const Device& device, const DeviceInfo& info, const host::Ledger::Options& options)
    : device_(device),
      pool_(std::make_shared<PinnedPool>(device)),
      status_(pin(device, sizeof(Status))),
      head_(make<Head>(1)),
      shifts_(make<int64_t>(options.ranks * kMostRegions, Memory::shared)) {
  const int channels = options.fabric.blocks;
  const size_t links = link::kLanes * options.ranks;
  rank_ = {.rank = options.rank,
           .ranks = options.ranks,
           .channels = channels,
           .slot_bytes = static_cast<uint32_t>(options.fabric.message_bytes),
           .timeout_ticks = options.timeout.count() * info.ticks_per_second,
           .status = status_.on_device<Status>(),
           .links = make<Link>(links),
           .counters = make<Counters>(links * channels),
           .scratch = options.ranks > 1 ? make<std::byte>(channels * options.scratch_bytes) : nullptr};
  write(rank(), rank_);
}

void RankMemory::keep(Owned owned) {
  const std::lock_guard lock(mutex_);
  kept_.push_back(std::move(owned));
}

void RankMemory::keep_region(int peer, int number, Owned mapping) {
  const std::lock_guard lock(mutex_);
  regions_[{peer, number}] = std::move(mapping);
}

}  // namespace weft::gpu
