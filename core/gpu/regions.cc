#include "gpu/regions.h"

#include <algorithm>

#include "base/log.h"
#include "link/regions.h"

namespace weft::gpu {
namespace {

using bootstrap::Kind;
using bootstrap::Message;

constexpr uint64_t bit_of(uint8_t number) { return uint64_t{1} << number; }

}  // namespace

uint64_t Regions::add(const std::byte* first, size_t bytes) {
  const Device& device = memory_->device();
  const PointerInfo where = device.locate(first);
  Region added{link::new_region_handle(), first, bytes};
  const bool is_shareable = where.residence == Residence::device && where.device == device.number() &&
                            device.attempt(&Module::export_memory, const_cast<std::byte*>(first),
                                           &added.allocation, &added.offset) == Result::success;
  const std::lock_guard lock(mutex_);
  const auto free =
      std::find_if(ours_.begin() + 1, ours_.end(), [](const Region& it) { return it.handle == 0; });
  if (!is_shareable || free == ours_.end()) {
    log::info(NCCL_REG, "the buffer at {} will be copied: {}", static_cast<const void*>(first),
              is_shareable ? "too many are registered" : "other devices cannot be given its memory");
  } else {
    *free = added;
    errands_->post([self = shared_from_this()] { self->offer_all(); });
  }
  handles_.insert(added.handle);
  return added.handle;
}

uint8_t Regions::remove(uint64_t handle) {
  const std::lock_guard lock(mutex_);
  if (handles_.erase(handle) == 0) link::refuse_region_handle(handle);
  for (uint8_t number = 1; number < kMostRegions; ++number) {
    if (ours_[number].handle != handle) continue;
    ours_[number].bytes = 0;
    return number;
  }
  return 0;
}

void Regions::withdraw_after(const Owned& event, uint8_t number) {
  const auto has_passed = [device = memory_->device(), event] {
    return !event || device.attempt(&Module::query_event, event.get()) != Result::not_ready;
  };
  errands_->post_when(has_passed, [self = shared_from_this(), number] { self->withdraw(number); });
}

uint8_t Regions::holding(const std::byte* first, size_t bytes) const {
  const std::lock_guard lock(mutex_);
  for (uint8_t number = 1; number < kMostRegions; ++number) {
    const Region& it = ours_[number];
    const size_t offset = reinterpret_cast<uintptr_t>(first) - reinterpret_cast<uintptr_t>(it.first);
    if (offset < it.bytes && bytes <= it.bytes - offset) return number;
  }
  return 0;
}

void Regions::on_message(int peer, Message& message) {
  errands_->post([self = shared_from_this(), peer, kept = std::make_shared<Message>(std::move(message))] {
    self->hear(peer, *kept);
  });
}

void Regions::lend_over(link::LinkKey key) {
  borrowers_[key.peer].lanes.insert(key.lane);
  tell_kernels(key.peer);
  offer_all();
}

Regions::Region Regions::region(uint8_t number) const {
  const std::lock_guard lock(mutex_);
  return ours_[number];
}

void Regions::offer_all() {
  for (uint8_t number = 1; number < kMostRegions; ++number) {
    const Region it = region(number);
    for (auto& [peer, borrower] : borrowers_) {
      if (it.bytes == 0 || (borrower.offered & bit_of(number)) != 0) continue;
      borrower.offered |= bit_of(number);
      errands_->send(peer, Message(Kind::region_offer, number, it.handle, it.allocation,
                                   reinterpret_cast<uintptr_t>(it.first) - it.offset));
    }
  }
}

// The number is free again only once no kernel can take it for accepted.
void Regions::withdraw(uint8_t number) {
  for (auto& [peer, borrower] : borrowers_) {
    if ((borrower.offered & bit_of(number)) == 0) continue;
    borrower.offered &= ~bit_of(number);
    borrower.accepted &= ~bit_of(number);
    tell_kernels(peer);
    errands_->send(peer, Message(Kind::region_withdrawn, number));
  }
  const std::lock_guard lock(mutex_);
  ours_[number] = {};
}

void Regions::hear(int peer, Message& message) {
  const auto number = message.take<uint8_t>();
  if (number >= kMostRegions) fail(ncclInternalError, "rank {} names region {}", peer, number);
  if (message.kind() == Kind::region_withdrawn) return memory_->keep_region(peer, number, nullptr);
  const auto handle = message.take<uint64_t>();
  if (message.kind() == Kind::region_accept) {
    if (region(number).handle != handle) return;  // It has been withdrawn meanwhile.
    borrowers_[peer].accepted |= bit_of(number);
    return tell_kernels(peer);
  }
  try {
    const Owned mapped = open_memory(memory_->device(), message.take<IpcHandle>());
    const auto shift =
        static_cast<int64_t>(reinterpret_cast<uintptr_t>(mapped.get()) - message.take<uintptr_t>());
    memory_->write(memory_->shifts(peer) + number, shift);
    memory_->keep_region(peer, number, mapped);
    errands_->send(peer, Message(Kind::region_accept, number, handle));
  } catch (const Error& error) {
    log::info(NCCL_REG, "rank {} will copy its registered buffer: {}", peer, error.what());
  }
}

void Regions::tell_kernels(int peer) {
  const Borrower& borrower = borrowers_[peer];
  for (const link::Lane lane : borrower.lanes)
    memory_->write(&memory_->link({peer, lane})->accepted_regions, borrower.accepted);
}

}  // namespace weft::gpu
