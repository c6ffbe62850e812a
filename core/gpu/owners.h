// Owners of what a module hands out. Giving memory back may wait for every kernel on the device, also those
// of other communicators, so the last owner leaves that to the background. A failure there is logged, and
// stops nothing.
#pragma once

#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <tuple>
#include <vector>

#include "base/memory.h"
#include "gpu/device.h"

namespace weft::gpu {

// Points to memory as the device sees it, or is an Event.
using Owned = std::shared_ptr<void>;

template <typename... Things>
Owned bundle(Things... things) {
  return std::make_shared<std::tuple<Things...>>(std::move(things)...);
}

Owned allocate(const Device& device, Memory kind, size_t bytes);
Owned open_memory(const Device& device, const IpcHandle& handle);
Owned make_event(const Device& device);

// Host memory that the device can reach. The pages are Weft's own, so its threads can still read them while
// the runtime shuts down at exit.
struct Pinned {
  Owned owner;
  std::byte* data = nullptr;

  template <typename T>
  T* on_host() const {
    return reinterpret_cast<T*>(data);
  }
  template <typename T>
  T* on_device() const {
    return static_cast<T*>(owner.get());
  }
};

size_t in_whole_pages(size_t bytes);
Pinned pin(const Device& device, Mapping pages);
inline Pinned pin(const Device& device, size_t bytes) { return pin(device, Mapping(in_whole_pages(bytes))); }

// Keeps `held` until the device has passed the event.
void keep_until(const Device& device, Owned event, Owned held) noexcept;

// Gives the background a moment to catch up, so that usually nothing is left when a communicator has ended.
void await_releases() noexcept;
bool has_pending_releases();

// Pinned memory for single launches. Blocks are used again, since pinning one takes far longer than a call.
class PinnedPool : public std::enable_shared_from_this<PinnedPool> {
 public:
  explicit PinnedPool(const Device& device) : device_(device) {}

  // It holds whatever its last user left.
  Pinned take(size_t bytes);

  // Returns the device's address of a copy, whose owner is added to `held`.
  template <typename T>
  const T* copy(std::span<T> items, std::vector<Owned>& held) {
    const Pinned block = take(items.size_bytes());
    std::memcpy(block.data, items.data(), items.size_bytes());
    held.push_back(block.owner);
    return block.on_device<T>();
  }

 private:
  Device device_;
  std::mutex mutex_;
  std::multimap<size_t, Pinned> spare_;
};

}  // namespace weft::gpu
