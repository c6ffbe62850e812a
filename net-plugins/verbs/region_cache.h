#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <span>

namespace weft::verbs {

enum class Memory { host, read_only, device };

// Shares a registration among all who ask for memory within it. One that nobody holds ends at once: its
// memory may be unmapped next, and the address then stands for other pages. Any thread may call.
template <typename Registration>
class RegionCache {
 public:
  struct Region {
    bool contains(std::span<const std::byte> memory) const {
      const uintptr_t offset = reinterpret_cast<uintptr_t>(memory.data()) - start;
      return offset <= size && memory.size() <= size - offset;
    }

    uintptr_t start;
    size_t size;
    Memory kind;
    Registration registration;
    size_t holders = 0;
  };

  // `make` gives the Registration, if a new one is needed.
  template <typename Make>
  Region* acquire(std::span<std::byte> memory, Memory kind, Make make) {
    const std::lock_guard lock(mutex_);
    auto region = regions_.begin();
    while (region != regions_.end() && (region->kind != kind || !region->contains(memory))) ++region;
    if (region == regions_.end())
      region =
          regions_.insert(region, {reinterpret_cast<uintptr_t>(memory.data()), memory.size(), kind, make()});
    ++region->holders;
    return &*region;
  }

  void release(Region* region) {
    const std::lock_guard lock(mutex_);
    if (--region->holders == 0) regions_.remove_if([&](const Region& other) { return &other == region; });
  }

 private:
  std::mutex mutex_;
  std::list<Region> regions_;
};

}  // namespace weft::verbs
