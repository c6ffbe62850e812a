#include "link/regions.h"

#include "base/log.h"

namespace weft::link {
namespace {

using bootstrap::ControlLock;
using bootstrap::Kind;
using bootstrap::Message;

}  // namespace

uint64_t new_region_handle() {
  static constinit std::atomic<uint64_t> last = 0;
  return ++last;
}

void refuse_region_handle(uint64_t handle) {
  fail(ncclInvalidArgument, "handle {:#x} is not registered with this communicator", handle);
}

uint64_t Regions::add(const std::byte* first, size_t bytes) {
  const std::shared_ptr<const Allocation> allocation = find_shareable(first, bytes);
  const std::byte* base = allocation ? allocation->memory.data() : nullptr;
  const std::lock_guard lock(mutex_);
  const uint64_t handle = new_region_handle();
  handles_.emplace(handle, base);
  if (allocation) ++ours_.emplace(base, Region{handle, allocation}).first->second.registrations;
  any_shareable_ = !ours_.empty();
  return handle;
}

void Regions::remove(uint64_t handle) {
  const ControlLock control;
  const std::lock_guard lock(mutex_);
  const auto entry = handles_.extract(handle);
  if (!entry) refuse_region_handle(handle);
  const auto region = ours_.find(entry.mapped());
  if (region == ours_.end() || --region->second.registrations > 0) return;
  const Region ended = std::move(ours_.extract(region).mapped());
  any_shareable_ = !ours_.empty();
  for (const auto& [peer, accepted] : ended.accepted_by)
    mesh_.send(peer, Message(Kind::region_withdrawn, ended.number));
}

std::optional<Loan> Regions::loan_for(int peer, std::span<const std::byte> data) {
  std::unique_lock lock(mutex_);
  const auto after = ours_.upper_bound(data.data());
  if (after == ours_.begin()) return std::nullopt;
  Region& region = std::prev(after)->second;
  const auto offset = region.allocation->memory.offset_of(data.data(), data.size());
  if (!offset) return std::nullopt;
  const auto [state, is_new] = region.accepted_by.try_emplace(peer, false);
  if (state->second) return Loan{region.number, *offset};
  if (is_new) {
    Message offer = Message(Kind::region_offer, region.number, region.allocation->memory.size())
                        .attach(region.allocation->shareable);
    lock.unlock();
    const ControlLock control;
    mesh_.send(peer, std::move(offer));
  }
  return std::nullopt;
}

std::shared_ptr<const Mapping> Regions::find_peers(int peer, uint64_t region) {
  const std::lock_guard lock(mutex_);
  const auto found = theirs_.find({peer, region});
  return found != theirs_.end() ? found->second : nullptr;
}

void Regions::on_message(int peer, Message& message) {
  const auto number = message.take<uint64_t>();
  const std::lock_guard lock(mutex_);
  if (message.kind() == Kind::region_withdrawn) {
    theirs_.erase({peer, number});
  } else if (message.kind() == Kind::region_accept) {
    for (auto& [base, region] : ours_) {
      if (region.number == number) region.accepted_by[peer] = true;
    }
  } else {
    try {
      theirs_[{peer, number}] =
          std::make_shared<Mapping>(message.descriptor(0), message.take<size_t>(), Mapping::Access::read);
      mesh_.send(peer, Message(Kind::region_accept, number));
    } catch (const Error& error) {
      log::info(NCCL_REG, "{} will copy its registered buffer: {}", mesh_.describe(peer), error.what());
    }
  }
}

}  // namespace weft::link
