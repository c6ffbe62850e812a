#pragma once

#include <vector>

#include "gpu/owners.h"
#include "host/ledger.h"
#include "link/net_route.h"

namespace weft::gpu {

inline int index_of(link::LinkKey key) { return link_index(static_cast<int>(key.lane), key.peer); }
inline link::LinkKey key_at(size_t index) {
  return {static_cast<int>(index / link::kLanes), static_cast<link::Lane>(index % link::kLanes)};
}

// All that one rank's kernels touch, but for the user's buffers. Launches and graphs share in owning it, so
// it can outlive its communicator.
class RankMemory {
 public:
  RankMemory(const Device& device, const DeviceInfo& info, const host::Ledger::Options& options);

  const Device& device() const { return device_; }
  int channels() const { return rank_.channels; }
  size_t slot_bytes() const { return rank_.slot_bytes; }
  Status& status() const { return *status_.on_host<Status>(); }
  Status* status_on_device() const { return rank_.status; }
  PinnedPool& pool() const { return *pool_; }

  // These are the device's addresses.
  Rank* rank() const { return &head_->rank; }
  std::byte* barrier_bytes() const { return head_->barrier_bytes; }
  const schedule::Hierarchy* hierarchy() const { return hierarchy_; }
  Link* link(link::LinkKey key) const { return rank_.links + index_of(key); }
  int64_t* shifts(int peer) const { return shifts_ + peer * kMostRegions; }

  template <typename T>
  void write(T* on_device, const T& value) const {
    device_.call("update a communicator's tables", &Module::copy, on_device, &value, sizeof value);
  }

  // Of one end of a link.
  size_t mailboxes_bytes() const { return channels() * sizeof(Mailbox); }
  size_t slots_bytes() const { return slot_offset(slot_bytes(), channels(), 0); }

  // For a link of that lane. So many bytes of it are on this device.
  void keep(link::Lane lane, Owned owned, size_t device_bytes);

  // Lets go of the scratch and of the links' memory, after which those links start from their first message.
  void suspend(link::Lane last);
  void resume();  // Takes the scratch, unless it has that.
  link::MemoryUse use() const;

  // Keeps the mapping of a peer's region in place of the last one of that number. It may be null.
  void keep_region(int peer, int number, Owned mapping);

 private:
  struct Head {
    Rank rank;
    std::byte barrier_bytes[2];
  };

  struct ForLinks {
    std::vector<Owned> owned;
    size_t device_bytes = 0;
  };

  template <typename T>
  T* make(size_t count, Memory kind = Memory::device);
  template <typename T>
  const T* upload(std::span<const T> table);

  Device device_;
  std::shared_ptr<PinnedPool> pool_;
  mutable std::mutex mutex_;
  std::vector<Owned> kept_;
  size_t kept_bytes_ = 0;
  std::array<ForLinks, link::kLanes> for_links_;
  Owned scratch_;
  size_t scratch_bytes_ = 0;
  std::map<std::pair<int, int>, Owned> regions_;
  Pinned status_;
  Rank rank_{};  // As it was before the first launch.
  Head* head_;
  int64_t* shifts_;
  const schedule::Hierarchy* hierarchy_ = nullptr;
};

}  // namespace weft::gpu
