#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "bootstrap/mesh.h"
#include "link/net_link.h"
#include "link/net_route.h"
#include "link/regions.h"
#include "link/shm_link.h"

namespace weft::link {

// A communicator's links. Each is made on first use, by the first route that works: shared memory, then the
// net.
class Links {
 public:
  // Construction and on_message require the control lock; nothing else may hold it, unless it says so.
  Links(bootstrap::Mesh& mesh, int rank, size_t message_bytes, NetOrReason net);
  void on_message(int peer, bootstrap::Message& message);

  // Beside a GPU's links: only for the one-sided lane, and over the route that those have.
  Links(bootstrap::Mesh& mesh, int rank, size_t message_bytes);
  void borrow(NetRoute& route);

  // Closes links that neither end is using, and gives back their memory. They are made again on their next
  // use.
  void close_up_to(Lane last);
  bool is_closing() const { return net_route_->is_closing(); }
  MemoryUse memory_use() const;

  // Null while the link is being made. The doorbell rings when it is ready.
  Link* find(int peer, Lane lane) {
    const Entry& known = entry({peer, lane});
    Link* link = known.link.load(std::memory_order_acquire);
    if (link == nullptr && !known.begun.load(std::memory_order_relaxed)) [[unlikely]] {
      request({peer, lane});
    }
    return link;
  }

  // Null until somebody has asked for it with find.
  Link* existing(int peer, Lane lane) { return entry({peer, lane}).link.load(std::memory_order_acquire); }

  // Where the next message for several peers can be written once and lent to them all. It exists once any
  // link takes loans. Every such message must be lent on all those links, whose depth then keeps it from
  // reuse.
  std::byte* outbox_room() const { return outbox_.memory.data() + outbox_loan().offset; }
  Loan outbox_loan() const { return {.offset = outbox_messages_ % schedule::kLinkDepth * message_bytes_}; }
  void advance_outbox() { ++outbox_messages_; }

  // Requires the control lock.
  const std::set<int>& third_party_peers() const { return net_route_->third_party_peers(); }

  Regions& regions() { return regions_; }
  std::string describe(int peer) const { return mesh_.describe(peer); }
  void fail_all(const Error& error) noexcept;

 private:
  struct Entry {
    std::atomic<Link*> link = nullptr;
    std::atomic<bool> begun = false;
  };

  struct Neighbour {
    std::shared_ptr<const Doorbell> doorbell;
    std::shared_ptr<const Mapping> outbox;
  };

  Entry& entry(LinkKey key) { return entries_[key.peer * kAllLanes + static_cast<int>(key.lane)]; }
  void request(LinkKey key);
  void begin(LinkKey key);
  bootstrap::Message introduction(bootstrap::Kind kind, Lane lane);
  size_t outbox_bytes() const { return schedule::kLinkDepth * message_bytes_; }
  void offer_memory(LinkKey key);
  void accept_memory(LinkKey key, const bootstrap::Message& offer);
  void confirm_memory(LinkKey key, const bootstrap::Message& acceptance);
  std::unique_ptr<ShmLink> make_shm_link(LinkKey key, std::shared_ptr<const Mapping> memory,
                                         const bootstrap::Message& from_peer);
  void fall_back(LinkKey key, const Error& reason);
  std::shared_ptr<NetChannels> make_net_link(LinkKey key, NetChannels::Ends ends);
  void publish(LinkKey key, Link* link);
  void publish_net_link(LinkKey key) { publish(key, net_links_.at(key)); }

  bootstrap::Mesh& mesh_;
  int rank_;
  size_t message_bytes_;
  std::vector<Entry> entries_;
  Regions regions_;
  std::map<LinkKey, std::shared_ptr<const Mapping>> offered_;
  std::map<int, Neighbour> neighbours_;
  Allocation outbox_;
  uint64_t outbox_messages_ = 0;
  std::map<LinkKey, std::unique_ptr<ShmLink>> shm_links_;
  std::map<LinkKey, NetLink*> net_links_;  // The route owns them.
  std::optional<NetRoute> own_route_;
  NetRoute* net_route_ = nullptr;
};

}  // namespace weft::link
