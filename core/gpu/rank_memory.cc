#include "gpu/rank_memory.h"

namespace weft::gpu {

template <typename T>
T* RankMemory::make(size_t count, Memory kind) {
  kept_bytes_ += count * sizeof(T);
  return static_cast<T*>(kept_.emplace_back(allocate(device_, kind, count * sizeof(T))).get());
}

template <typename T>
const T* RankMemory::upload(std::span<const T> table) {
  T* const copy = make<T>(table.size());
  device_.call("update a communicator's tables", &Module::copy, copy, table.data(), table.size_bytes());
  return copy;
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
           .counters = make<Counters>(links * channels)};
  write(rank(), rank_);
  if (const auto& seating = options.fabric.seating) {
    const schedule::Hierarchy on_device = seating->copied([this](auto table) { return upload(table); });
    hierarchy_ = upload<schedule::Hierarchy>({&on_device, 1});
  }
  if (options.ranks > 1) scratch_bytes_ = channels * options.scratch_bytes;
  resume();
}

void RankMemory::keep(link::Lane lane, Owned owned, size_t device_bytes) {
  const std::lock_guard lock(mutex_);
  ForLinks& kept = for_links_[static_cast<size_t>(lane)];
  kept.owned.push_back(std::move(owned));
  kept.device_bytes += device_bytes;
}

void RankMemory::suspend(link::Lane last) {
  std::vector<Counters> counters(link::kLanes * rank_.ranks * channels());
  const size_t bytes = counters.size() * sizeof(Counters);
  device_.call("read a communicator's tables", &Module::copy, counters.data(), rank_.counters, bytes);
  for (size_t i = 0; i < counters.size(); ++i) {
    if (link::is_up_to(last, key_at(i / channels())))
      counters[i] = {.sends = counters[i].sends, .receives = counters[i].receives};
  }
  device_.call("update a communicator's tables", &Module::copy, rank_.counters, counters.data(), bytes);
  const std::lock_guard lock(mutex_);
  std::fill_n(for_links_.begin(), static_cast<size_t>(last) + 1, ForLinks());
  scratch_.reset();
}

void RankMemory::resume() {
  if (scratch_ || scratch_bytes_ == 0) return;
  Owned scratch = allocate(device_, Memory::device, scratch_bytes_);
  write(&rank()->scratch, static_cast<std::byte*>(scratch.get()));
  const std::lock_guard lock(mutex_);
  scratch_ = std::move(scratch);
}

link::MemoryUse RankMemory::use() const {
  const std::lock_guard lock(mutex_);
  link::MemoryUse use{scratch_ ? scratch_bytes_ : 0, kept_bytes_};
  for (const ForLinks& kept : for_links_) use.suspendable += kept.device_bytes;
  return use;
}

void RankMemory::keep_region(int peer, int number, Owned mapping) {
  const std::lock_guard lock(mutex_);
  regions_[{peer, number}] = std::move(mapping);
}

}  // namespace weft::gpu
