#include "link/links.h"

#include <sys/mman.h>

#include "base/log.h"

namespace weft::link {

using bootstrap::ControlLock;
using bootstrap::Kind;
using bootstrap::Message;

Links::Links(bootstrap::Mesh& mesh, int rank, size_t message_bytes)
    : mesh_(mesh),
      rank_(rank),
      message_bytes_(message_bytes),
      entries_(mesh.roster().size() * kAllLanes),
      regions_(mesh) {}

Links::Links(bootstrap::Mesh& mesh, int rank, size_t message_bytes, NetOrReason net)
    : Links(mesh, rank, message_bytes) {
  net_route_ = &own_route_.emplace(std::move(net), mesh, rank, std::bind_front(&Links::make_net_link, this),
                                   std::bind_front(&Links::publish_net_link, this));
}

void Links::borrow(NetRoute& route) {
  net_route_ = &route;
  route.hand_over(Lane::one_sided, std::bind_front(&Links::make_net_link, this),
                  std::bind_front(&Links::publish_net_link, this));
}

void Links::close_up_to(Lane last) {
  const ControlLock lock;
  const auto forget = [&](const auto& link) {
    if (!is_up_to(last, link.first)) return false;
    entry(link.first).link = nullptr;
    entry(link.first).begun = false;
    return true;
  };
  std::erase_if(shm_links_, forget);
  std::erase_if(net_links_, forget);
  net_route_->close_up_to(last);
  // Peers keep it mapped, but only collectives put anything there.
  if (outbox_.shareable && madvise(outbox_.memory.data(), outbox_bytes(), MADV_REMOVE) != 0)
    fail_system("give back shared memory");
}

MemoryUse Links::memory_use() const {
  const ControlLock lock;
  MemoryUse use;
  const auto count = [&](LinkKey key, size_t bytes) {
    (key.lane == Lane::one_sided ? use.persistent : use.suspendable) += bytes;
  };
  bool uses_outbox = false;
  for (const auto& [key, link] : shm_links_) {
    count(key, ShmLink::bytes_needed(message_bytes_) / 2);
    uses_outbox |= key.lane == Lane::collective;
  }
  for (const auto& [key, link] : net_links_) count(key, link->memory_bytes());
  if (uses_outbox) use.suspendable += outbox_bytes();
  return use;
}

void Links::fail_all(const Error& error) noexcept {
  const ControlLock lock;
  mesh_.fail_all(error);
}

void Links::request(LinkKey key) {
  const ControlLock lock;
  begin(key);
}

// Either rank may begin. The lower one makes the memory, so that they cannot both do so.
void Links::begin(LinkKey key) {
  if (entry(key).begun.exchange(true)) return;
  if (!bootstrap::may_share_memory(mesh_.roster()[rank_], mesh_.roster()[key.peer])) {
    net_route_->begin(key);
  } else if (rank_ < key.peer) {
    offer_memory(key);
  } else {
    mesh_.send(key.peer, Message(Kind::link_wanted, key.lane));
  }
}

// Carries what a peer needs for all its shared-memory links with this rank.
Message Links::introduction(Kind kind, Lane lane) {
  if (!outbox_.shareable) {
    Fd shareable = make_shareable_memory("weft-outbox", outbox_bytes());
    outbox_.memory = Mapping(shareable, outbox_bytes());
    outbox_.shareable = std::move(shareable);
  }
  return Message(kind, lane).attach(Doorbell::of_this_process().shareable()).attach(outbox_.shareable);
}

void Links::offer_memory(LinkKey key) {
  std::optional<Message> offer;
  try {
    const size_t bytes = ShmLink::bytes_needed(message_bytes_);
    const Fd shareable = make_shareable_memory("weft-link", bytes);
    auto memory = std::make_shared<const Mapping>(shareable, bytes);
    ShmLink::place(*memory, message_bytes_,
                   {mesh_.roster()[rank_].placement.numa_node, mesh_.roster()[key.peer].placement.numa_node});
    offer = introduction(Kind::shm_offer, key.lane).attach(shareable);
    offered_[key] = std::move(memory);
  } catch (const Error& error) {
    return fall_back(key, error);
  }
  mesh_.send(key.peer, std::move(*offer));
}

// The link is used only once the other side has confirmed it: that side may yet have to take the net.
void Links::accept_memory(LinkKey key, const Message& offer) {
  entry(key).begun = true;
  try {
    auto memory = std::make_shared<const Mapping>(offer.descriptor(2), ShmLink::bytes_needed(message_bytes_));
    shm_links_[key] = make_shm_link(key, std::move(memory), offer);
    mesh_.send(key.peer, introduction(Kind::shm_accept, key.lane));
  } catch (const Error& error) {
    fall_back(key, error);
  }
}

void Links::confirm_memory(LinkKey key, const Message& acceptance) {
  try {
    shm_links_[key] = make_shm_link(key, offered_.at(key), acceptance);
  } catch (const Error& error) {
    return fall_back(key, error);
  }
  offered_.erase(key);
  mesh_.send(key.peer, Message(Kind::shm_confirm, key.lane));
  publish(key, shm_links_[key].get());
}

std::unique_ptr<ShmLink> Links::make_shm_link(LinkKey key, std::shared_ptr<const Mapping> memory,
                                              const Message& from_peer) {
  Neighbour& known = neighbours_[key.peer];
  if (!known.doorbell) {
    known = {std::make_shared<const Doorbell>(from_peer.descriptor(0)),
             std::make_shared<const Mapping>(from_peer.descriptor(1), outbox_bytes(), Mapping::Access::read)};
  }
  ShmLink::Peer peer{describe(key.peer), known.outbox, known.doorbell,
                     [this, key](uint64_t region) { return regions_.find_peers(key.peer, region); }};
  log::info(NCCL_INIT | NCCL_SHM, "rank {} links to {} through shared memory", rank_, peer.name);
  return std::make_unique<ShmLink>(std::move(memory), message_bytes_, rank_ < key.peer ? 0 : 1,
                                   std::move(peer));
}

void Links::fall_back(LinkKey key, const Error& reason) {
  log::info(NCCL_INIT | NCCL_SHM, "rank {} cannot share memory with {}: {}", rank_, describe(key.peer),
            reason.what());
  net_route_->begin(key);
}

std::shared_ptr<NetChannels> Links::make_net_link(LinkKey key, NetChannels::Ends ends) {
  const auto link = std::make_shared<NetLink>(std::move(ends), message_bytes_);
  net_links_[key] = link.get();
  return {link, &link->channels()};
}

void Links::publish(LinkKey key, Link* link) {
  entry(key).link.store(link, std::memory_order_release);
  Doorbell::of_this_process().ring();
}

void Links::on_message(int peer, Message& message) {
  const Kind kind = message.kind();
  if (kind == Kind::region_offer || kind == Kind::region_accept || kind == Kind::region_withdrawn) {
    return regions_.on_message(peer, message);
  }
  const LinkKey key{peer, take_lane(message, kAllLanes)};
  if (kind == Kind::link_wanted) return begin(key);
  // Calls may be using it. Only a net link goes on to set up further channels.
  const bool is_for_net = kind == Kind::net_handle || kind == Kind::net_connecting;
  if (entry(key).link != nullptr && (!is_for_net || shm_links_.contains(key)))
    fail(ncclInternalError, "{} wants to make a link that exists", describe(peer));
  if (kind == Kind::shm_offer) {
    accept_memory(key, message);
  } else if (kind == Kind::shm_accept) {
    confirm_memory(key, message);
  } else if (kind == Kind::shm_confirm) {
    publish(key, shm_links_.at(key).get());
  } else if (is_for_net) {
    // A handle in answer to an offer or an acceptance of memory declines it.
    entry(key).begun = true;
    offered_.erase(key);
    shm_links_.erase(key);
    net_route_->on_message(key, message);
  }
}

}  // namespace weft::link
