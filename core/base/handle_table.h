#pragma once

#include <unistd.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include <weft/detail/per_process.hpp>
#include "base/error.h"

namespace weft {

// Handles that outlive their objects. A handle names a slot, which is never freed, and the slot's generation,
// so a stale or made-up one is refused instead of followed. Callers are counted, and the last one to leave a
// closed object destroys it. A forked child starts with an empty table.
template <typename T, typename Owner = std::unique_ptr<T>>
class HandleTable {
  struct Slot;

 public:
  class Ref {
   public:
    Ref() = default;
    Ref(Ref&& other) noexcept : slot_(std::exchange(other.slot_, nullptr)) {}
    Ref& operator=(Ref other) noexcept {
      std::swap(slot_, other.slot_);
      return *this;
    }
    ~Ref() {
      if (slot_ != nullptr &&
          (slot_->state.fetch_sub(1, std::memory_order_acq_rel) & (kOpen | kUsers)) == 1) {
        slot_->table->release(*slot_);
      }
    }

    explicit operator bool() const { return slot_ != nullptr; }
    T& operator*() const { return *slot_->object; }
    T* operator->() const { return slot_->object.get(); }
    uintptr_t handle() const { return (slot_->state.load() & kGeneration) | (slot_->index + 1); }

    // From now on the handle is refused.
    void close() const { slot_->state.fetch_and(~kOpen); }
    bool is_only_user() const { return (slot_->state.load() & kUsers) == 1; }

   private:
    friend class HandleTable;
    explicit Ref(Slot* slot) : slot_(slot) {}
    Slot* slot_ = nullptr;
  };

  static Ref add(Owner object) {
    Slot& slot = per_process<HandleTable>().take_free_slot();
    slot.object = std::move(object);
    slot.state.fetch_add(kNextGeneration | kOpen | 1, std::memory_order_release);
    return Ref(&slot);
  }

  // Empty unless the handle is open.
  static Ref find(uintptr_t handle) {
    const uint64_t index = (handle & ~kGeneration) - 1;
    if (index >= kMostHandles) return {};
    Slot* chunk = per_process<HandleTable>().chunks_[index / kChunkSlots].load(std::memory_order_acquire);
    if (chunk == nullptr) return {};
    Slot& slot = chunk[index % kChunkSlots];
    uint64_t state = slot.state.load(std::memory_order_relaxed);
    while ((state & ~kUsers) == ((handle & kGeneration) | kOpen)) {
      if (slot.state.compare_exchange_weak(state, state + 1, std::memory_order_acquire)) return Ref(&slot);
    }
    return {};
  }

  static std::vector<Ref> all_open() {
    std::vector<Ref> open;
    for (const std::atomic<Slot*>& chunk : per_process<HandleTable>().chunks_) {
      const Slot* slots = chunk.load();
      for (size_t i = 0; slots != nullptr && i < kChunkSlots; ++i) {
        if (Ref ref = find((slots[i].state.load() & kGeneration) | (slots[i].index + 1)))
          open.push_back(std::move(ref));
      }
    }
    return open;
  }

 private:
  static constexpr size_t kChunkSlots = 64;
  static constexpr size_t kMostHandles = 1 << 16;
  static constexpr uint64_t kNextGeneration = uint64_t{1} << 32;
  static constexpr uint64_t kGeneration = ~(kNextGeneration - 1);
  static constexpr uint64_t kOpen = uint64_t{1} << 31;
  static constexpr uint64_t kUsers = kOpen - 1;

  // A line each, since threads that drive different ranks count themselves here on every call.
  struct alignas(64) Slot {
    std::atomic<uint64_t> state;
    Owner object;
    HandleTable* table;
    Slot* next_free;
    uint32_t index;
  };

  Slot& take_free_slot() {
    const std::lock_guard lock(mutex_);
    if (free_ == nullptr) {
      if (slots_ == kMostHandles)
        fail(ncclInvalidUsage, "a process can hold at most {} handles of a kind", kMostHandles);
      // Generations start apart in each table and process, so that none takes another's handles.
      const uint64_t first =
          (reinterpret_cast<uintptr_t>(this) + getpid()) * 0x9e37'79b9'7f4a'7c15 & kGeneration;
      auto* chunk = new Slot[kChunkSlots];
      for (size_t i = 0; i < kChunkSlots; ++i) {
        chunk[i].state = first;
        chunk[i].table = this;
        chunk[i].index = static_cast<uint32_t>(slots_++);
        chunk[i].next_free = std::exchange(free_, &chunk[i]);
      }
      chunks_[slots_ / kChunkSlots - 1].store(chunk, std::memory_order_release);
    }
    return *std::exchange(free_, free_->next_free);
  }

  void release(Slot& slot) {
    slot.object.reset();
    const std::lock_guard lock(mutex_);
    slot.next_free = std::exchange(free_, &slot);
  }

  std::array<std::atomic<Slot*>, kMostHandles / kChunkSlots> chunks_{};
  std::mutex mutex_;
  Slot* free_ = nullptr;
  size_t slots_ = 0;
};

}  // namespace weft
