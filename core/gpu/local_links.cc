#include "gpu/local_links.h"

#include <weft/detail/per_process.hpp>
#include "base/log.h"

namespace weft::gpu {
namespace {

using bootstrap::Kind;
using bootstrap::Message;
using link::LinkKey;

// Ranks of one process share in owning each other's ends, which a kernel writes to until it has ended.
class EndsOnOffer {
 public:
  uint64_t add(const Owned& end) {
    const std::lock_guard lock(mutex_);
    std::erase_if(ends_, [](const auto& entry) { return entry.second.expired(); });
    ends_[++last_ticket_] = end;
    return last_ticket_;
  }

  Owned take(uint64_t ticket) {
    const std::lock_guard lock(mutex_);
    const auto entry = ends_.extract(ticket);
    Owned end = entry ? entry.mapped().lock() : nullptr;
    if (!end) fail(ncclRemoteError, "the peer has left");
    return end;
  }

 private:
  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<void>> ends_;
  uint64_t last_ticket_ = 0;
};

bool may_reach(const bootstrap::GpuCard& one, const bootstrap::GpuCard& other) {
  using enum bootstrap::GpuCard::Reach;
  return std::min(one.reach, other.reach) >= (one.bus == other.bus ? same_gpu : any_gpu);
}

}  // namespace

LocalLinks::LocalLinks(std::shared_ptr<RankMemory> memory, std::shared_ptr<Errands> errands,
                       std::shared_ptr<Regions> regions, const bootstrap::Roster& roster, int rank)
    : memory_(std::move(memory)),
      errands_(std::move(errands)),
      regions_(std::move(regions)),
      rank_(rank),
      wanted_(roster.size() * link::kLanes),
      ready_(wanted_.size()) {
  for (const bootstrap::Card& card : roster) cards_.push_back(card.gpu);
}

bool LocalLinks::is_ready(LinkKey key) {
  if (ready_[index_of(key)].load(std::memory_order_acquire)) return true;
  if (!wanted_[index_of(key)].exchange(true))
    errands_->post([self = shared_from_this(), key] { self->begin(key); });
  return false;
}

std::vector<LinkKey> LocalLinks::close_up_to(link::Lane last) {
  std::vector<LinkKey> closed;
  for (size_t index = 0; index < ready_.size(); ++index) {
    if (!is_up_to(last, key_at(index))) continue;
    wanted_[index] = false;
    if (ready_[index].exchange(false)) closed.push_back(key_at(index));
  }
  closing_ = true;
  errands_->post([self = shared_from_this(), last] {
    std::erase_if(self->attempts_, [&](const auto& entry) { return is_up_to(last, entry.first); });
    self->closing_ = false;
  });
  return closed;
}

void LocalLinks::on_message(int peer, Message& message) {
  errands_->post([self = shared_from_this(), peer, kept = std::make_shared<Message>(std::move(message))] {
    self->hear(peer, *kept);
  });
}

LocalLinks::Attempt& LocalLinks::begin(LinkKey key) {
  if (!attempts_.contains(key))
    offer(key, may_reach(cards_[rank_], cards_[key.peer]) ? Route::device : Route::pinned);
  return attempts_.at(key);
}

// An offer begins with what keeps this rank from making one, if anything does.
void LocalLinks::offer(LinkKey key, Route route) {
  const Device& device = memory_->device();
  const size_t bytes = end_bytes();
  Attempt& attempt = attempts_[key] = {route};
  Message message(Kind::gpu_offer, key.lane, std::string());
  if (shares_process(key.peer)) {
    attempt.own = allocate(device, route == Route::device ? Memory::shared : Memory::pinned, bytes);
    message.put(per_process<EndsOnOffer>().add(attempt.own));
  } else if (route == Route::pinned) {
    Fd shareable = make_shareable_memory("weft-link", bytes);
    attempt.own = pin(device, Mapping(shareable, bytes)).owner;
    message.descriptors().push_back(std::move(shareable));
  } else {
    attempt.own = allocate(device, Memory::shared, bytes);
    IpcHandle handle{};
    size_t offset = 0;
    const Result exported = device.attempt(&Module::export_memory, attempt.own.get(), &handle, &offset);
    const std::string obstacle = exported == Result::success ? "" : device.module().last_error();
    message = Message(Kind::gpu_offer, key.lane, obstacle, handle, offset);
  }
  errands_->send(key.peer, std::move(message));
}

Owned LocalLinks::open_offer(int peer, Route route, Message& offer) const {
  const Device& device = memory_->device();
  if (const auto obstacle = offer.take<std::string>(); !obstacle.empty())
    throw Error(ncclRemoteError, obstacle);
  if (shares_process(peer)) {
    if (route == Route::device && cards_[peer].number != device.number())
      device.call("reach another device", &Module::enable_peer, cards_[peer].number);
    return per_process<EndsOnOffer>().take(offer.take<uint64_t>());
  }
  if (route == Route::pinned) return pin(device, Mapping(offer.descriptor(0), end_bytes())).owner;
  Owned allocation = open_memory(device, offer.take<IpcHandle>());
  std::byte* first = static_cast<std::byte*>(allocation.get()) + offer.take<size_t>();
  return {std::move(allocation), first};
}

void LocalLinks::hear(int peer, Message& message) {
  const LinkKey key{peer, link::take_lane(message)};
  Attempt& attempt = begin(key);
  if (message.kind() == Kind::gpu_verdict) {
    attempt.their_objection = message.take<std::string>();
  } else {
    try {
      attempt.peers = open_offer(peer, attempt.route, message);
      attempt.our_objection = "";
    } catch (const Error& error) {
      attempt.our_objection = error.what();
    }
    errands_->send(peer, Message(Kind::gpu_verdict, key.lane, *attempt.our_objection));
  }
  if (attempt.our_objection && attempt.their_objection) conclude(key);
}

void LocalLinks::conclude(LinkKey key) {
  const Attempt attempt = attempts_.at(key);
  const std::string& objection = attempt.peers ? *attempt.their_objection : *attempt.our_objection;
  if (!objection.empty()) {
    if (attempt.route == Route::pinned)
      fail(ncclSystemError, "rank {} cannot share memory with rank {}: {}; NCCL_SHM_DISABLE=1 uses the net",
           rank_, key.peer, objection);
    log::info(NCCL_INIT | NCCL_P2P, "rank {} cannot share device memory with rank {}: {}", rank_, key.peer,
              objection);
    return offer(key, Route::pinned);
  }
  const bool is_direct = attempt.route == Route::device && shares_process(key.peer);
  const bool is_mapped = attempt.route == Route::device && !is_direct;
  memory_->keep(key.lane, bundle(attempt.own, attempt.peers),
                attempt.route == Route::device ? end_bytes() : 0);
  Link link{.own = static_cast<Mailbox*>(attempt.own.get()),
            .peers = static_cast<Mailbox*>(attempt.peers.get())};
  link.own_slots = reinterpret_cast<std::byte*>(link.own + memory_->channels());
  link.peers_slots = reinterpret_cast<std::byte*>(link.peers + memory_->channels());
  if (is_direct) link.accepted_regions = ~uint64_t{0};
  if (is_mapped) link.shifts = memory_->shifts(key.peer);
  memory_->write(memory_->link(key), link);
  if (is_mapped) regions_->lend_over(key);
  log::info(NCCL_INIT | NCCL_P2P, "rank {} links to rank {} through {}", rank_, key.peer,
            is_direct   ? "direct pointers"
            : is_mapped ? "IPC handles"
                        : "pinned memory");
  ready_[index_of(key)].store(true, std::memory_order_release);
  Doorbell::of_this_process().ring();
}

}  // namespace weft::gpu
