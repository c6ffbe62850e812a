#pragma once

#include <set>
#include <shared_mutex>

#include "gpu/relay.h"

namespace weft::gpu {

// A rank's links through the net plugin.
class NetLinks {
 public:
  // The plugin gets device memory if `may_lend` and it takes that.
  NetLinks(std::shared_ptr<RankMemory> memory, bootstrap::Mesh& mesh, int rank, link::NetOrReason net,
           bool may_lend);

  // Begins to make the link if need be. The doorbell rings when it is ready.
  bool is_ready(link::LinkKey key);

  // For the progress thread. Returns whether it got anywhere.
  bool pump();

  bool is_flushed() const;

  // Closes links that neither end is using. Returns which.
  std::vector<link::LinkKey> close_up_to(link::Lane last);
  bool is_closing() const { return route_.is_closing(); }

  link::NetRoute& route() { return route_; }

  // These require the control lock.
  void on_message(int peer, bootstrap::Message& message);
  const std::set<int>& third_party_peers() const { return route_.third_party_peers(); }

 private:
  std::shared_ptr<link::NetChannels> make_link(link::LinkKey key, link::NetChannels::Ends ends);

  std::shared_ptr<RankMemory> memory_;
  bool may_lend_;
  std::vector<Relay*> made_;  // The route owns them.
  std::vector<std::atomic<Relay*>> ready_;
  mutable std::shared_mutex in_use_;  // Shared by whoever uses a ready one.
  link::NetRoute route_;
};

}  // namespace weft::gpu
