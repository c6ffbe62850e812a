#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>

#include "bootstrap/mesh.h"
#include "link/net_link.h"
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

// Makes and owns a communicator's net links. Requires the control lock, except for destruction.
class NetRoute {
 public:
  using Publish = std::function<void(LinkKey, Link*)>;

  NetRoute(std::unique_ptr<plugin::Net> net, bootstrap::Mesh& mesh, int rank, size_t message_bytes,
           Publish publish);
  NetRoute(const NetRoute&) = delete;

  // Closes the links and finalizes the plugin. If the plugin blocks for too long, it is left to it.
  ~NetRoute();

  // Does nothing if the set-up has begun. The peer begins too, when it gets this rank's handle.
  void begin(LinkKey key) { set_up(key, 0); }
  void on_message(LinkKey key, bootstrap::Message& message);

 private:
  struct Setup;

  Setup& set_up(LinkKey key, uint8_t channel);
  std::shared_ptr<NetLink> make_link(LinkKey key);

  bootstrap::Mesh& mesh_;
  int rank_;
  size_t message_bytes_;
  Publish publish_;
  std::shared_ptr<plugin::Net> net_;
  std::future<void> finalized_;
  std::map<std::pair<LinkKey, uint8_t>, std::shared_ptr<Setup>> setups_;  // One for each channel.
  std::shared_ptr<ServiceThread> service_;
};

}  // namespace weft::link
