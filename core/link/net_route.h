#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <set>
#include <variant>

#include "bootstrap/mesh.h"
#include "link/link.h"
#include "link/net_channels.h"
#include "link/service_thread.h"

namespace weft::link {

// Names a link within a communicator.
struct LinkKey {
  int peer;
  Lane lane;

  bool operator<(const LinkKey& other) const {
    return std::pair(peer, lane) < std::pair(other.peer, other.lane);
  }
};

inline Lane take_lane(bootstrap::Message& message, int lanes = kLanes) {
  const auto lane = message.take<uint8_t>();
  if (lane >= lanes) fail(ncclInternalError, "a control message names lane {}", lane);
  return static_cast<Lane>(lane);
}

// Suspending closes the links of all lanes up to one.
inline bool is_up_to(Lane last, LinkKey key) { return key.lane <= last; }

// A net plugin, or why there is none, which matters only if some link turns out to need it.
using NetOrReason = std::variant<std::unique_ptr<plugin::Net>, Error>;

// Connects and owns a communicator's net links. Requires the control lock, except for construction and
// destruction.
class NetRoute {
 public:
  using MakeLink = std::function<std::shared_ptr<NetChannels>(LinkKey, NetChannels::Ends)>;
  using Publish = std::function<void(LinkKey)>;  // Its first channel is usable.

  NetRoute(NetOrReason net, bootstrap::Mesh& mesh, int rank, MakeLink make_link, Publish publish);
  NetRoute(const NetRoute&) = delete;

  // Closes the links and finalizes the plugin. If the plugin blocks for too long, it is left to it.
  ~NetRoute();

  // Does nothing if the set-up has begun. The peer begins too, when it gets this rank's handle.
  void begin(LinkKey key) { set_up(key, 0); }
  void on_message(LinkKey key, bootstrap::Message& message);

  // Has somebody else make that lane's links.
  void hand_over(Lane lane, MakeLink make_link, Publish publish) {
    makers_[static_cast<size_t>(lane)] = {std::move(make_link), std::move(publish)};
  }

  // Has idle links closed in the background. They can be begun again. Asking about it needs no lock.
  void close_up_to(Lane last);
  bool is_closing() const { return *closing_ > 0; }

  // Those linked through a net plugin, or a library below it, that may lose finished sends when it is closed.
  const std::set<int>& third_party_peers() const { return third_party_peers_; }

 private:
  struct Setup;
  struct Maker {
    MakeLink make_link;
    Publish publish;
  };

  Setup& set_up(LinkKey key, uint8_t channel);
  std::shared_ptr<NetChannels> make_link(LinkKey key);
  void publish(LinkKey key);

  bootstrap::Mesh& mesh_;
  int rank_;
  std::array<Maker, kAllLanes> makers_;
  std::shared_ptr<std::atomic<int>> closing_ = std::make_shared<std::atomic<int>>();
  std::shared_ptr<plugin::Net> net_;
  std::optional<Error> why_no_net_;
  std::set<int> third_party_peers_;
  std::future<void> finalized_;
  std::map<std::pair<LinkKey, uint8_t>, std::shared_ptr<Setup>> setups_;  // One for each channel.
  std::shared_ptr<ServiceThread> service_;
};

}  // namespace weft::link
