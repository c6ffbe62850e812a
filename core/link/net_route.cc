#include "link/net_route.h"

#include "base/log.h"

namespace weft::link {
namespace {

using bootstrap::ControlLock;
using bootstrap::Kind;
using bootstrap::Message;

// Short enough for an abort, which must return within a second.
constexpr std::chrono::milliseconds kTimeToClose{500};

}  // namespace

// Steps run on the service thread, which holds the control lock only between plugin calls.
struct NetRoute::Setup {
  bool step() noexcept {
    try {
      if (!problem) return advance();
    } catch (const std::exception&) {
      problem = current_error();
      verdict_due =
          Clock::now() + (problem->code() == ncclRemoteError ? kTimeForAVerdict : Clock::duration());
    }
    if (Clock::now() < verdict_due) return !with_route([] {});
    with_route([&] {
      const std::string peer = route->mesh_.describe(key.peer);
      route->mesh_.fail_all({problem->code(), fmt::format("cannot link to {}: {}", peer, problem->what())});
    });
    return true;
  }

  bool advance() {
    bool may_connect = false;
    bool may_accept = false;
    const bool wanted = with_route([&] {
      may_connect = peers_offer.has_value();
      may_accept = peer_is_connecting;
    });
    if (!wanted) return true;
    if (!std::exchange(listening, true))
      send(Message(Kind::net_handle, key.lane, channel, link->listen(channel)));
    const bool connected = may_connect && link->connect(channel, *peers_offer);
    // Some plugins' accept blocks until the peer connects, so it waits for word that the peer has begun.
    if (may_connect && !std::exchange(connecting, true))
      send(Message(Kind::net_connecting, key.lane, channel));
    const bool accepted = may_accept && connecting && link->accept(channel);
    if (!connected || !accepted) return false;
    link->put_to_use(channel);
    if (channel == 0) with_route([&] { route->publish(key); });
    return true;
  }

  void send(Message message) {
    with_route([&] { route->mesh_.send(key.peer, std::move(message)); });
  }

  template <typename Action>
  bool with_route(Action action) {
    const ControlLock lock;
    if (route != nullptr) action();
    return route != nullptr;
  }

  LinkKey key;
  uint8_t channel;
  std::shared_ptr<NetChannels> link;
  NetRoute* route;  // Null once the communicator has gone.
  std::optional<NetChannels::Offer> peers_offer;
  bool peer_is_connecting = false;
  bool listening = false;
  bool connecting = false;
  std::optional<Error> problem;
  Clock::time_point verdict_due;
};

NetRoute::NetRoute(NetOrReason net, bootstrap::Mesh& mesh, int rank, MakeLink make_link, Publish publish)
    : mesh_(mesh), rank_(rank) {
  makers_.fill({std::move(make_link), std::move(publish)});
  if (const auto* reason = std::get_if<Error>(&net)) {
    why_no_net_ = *reason;
    return;
  }
  auto done = std::make_shared<std::promise<void>>();
  finalized_ = done->get_future();
  net_.reset(std::get<std::unique_ptr<plugin::Net>>(net).release(), [done](plugin::Net* last) {
    delete last;
    done->set_value();
  });
}

NetRoute::~NetRoute() {
  if (!net_) return;
  {
    const ControlLock lock;
    for (const auto& [key, setup] : setups_) setup->route = nullptr;
  }
  try {
    const std::string name = net_->name();
    if (!service_) service_ = ServiceThread::acquire();
    service_->post([net = std::move(net_), setups = std::move(setups_)] { return true; });
    if (finalized_.wait_for(kTimeToClose) == std::future_status::ready) return;
    service_->mark_stuck();
    log::warn("net plugin {} is stuck in a call; rank {}'s connections stay open until it returns", name,
              rank_);
  } catch (const std::exception&) {
    report(current_error());
  }
}

std::shared_ptr<NetChannels> NetRoute::make_link(LinkKey key) {
  const std::string peer = mesh_.describe(key.peer);
  if (why_no_net_)
    fail(why_no_net_->code(), "rank {} needs a net plugin to reach {}: {}", rank_, peer, why_no_net_->what());
  log::info(NCCL_INIT | NCCL_NET, "rank {} links to {} through {}", rank_, peer, net_->name());
  const auto begin_set_up = [this, key](int channel) {
    const ControlLock lock;
    set_up(key, channel);
  };
  return makers_[static_cast<size_t>(key.lane)].make_link(
      key, {net_, rank_, key.peer, key.lane, peer, begin_set_up});
}

void NetRoute::publish(LinkKey key) {
  if (net_->may_lose_sends_on_close()) third_party_peers_.insert(key.peer);
  makers_[static_cast<size_t>(key.lane)].publish(key);
}

void NetRoute::close_up_to(Lane last) {
  const auto closed = std::make_shared<decltype(setups_)>();
  for (auto next = setups_.begin(); next != setups_.end();) {
    const auto setup = next++;
    if (!is_up_to(last, setup->first.first)) continue;
    setup->second->route = nullptr;
    closed->insert(setups_.extract(setup));
  }
  if (closed->empty()) return;
  ++*closing_;
  service_->post([closed, closing = closing_] {
    closed->clear();
    --*closing;
    return true;
  });
}

NetRoute::Setup& NetRoute::set_up(LinkKey key, uint8_t channel) {
  if (const auto known = setups_.find({key, channel}); known != setups_.end()) return *known->second;
  const auto setup =
      std::make_shared<Setup>(Setup{key, channel, channel == 0 ? make_link(key) : set_up(key, 0).link, this});
  if (!service_) service_ = ServiceThread::acquire();
  setups_.emplace(std::pair(key, channel), setup);
  service_->post([setup] { return setup->step(); });
  return *setup;
}

void NetRoute::on_message(LinkKey key, Message& message) {
  const auto channel = message.take<uint8_t>();
  if (channel >= schedule::kMostChannels)
    fail(ncclInternalError, "{} asks for channel {}", mesh_.describe(key.peer), channel);
  Setup& setup = set_up(key, channel);
  if (message.kind() == Kind::net_connecting) {
    setup.peer_is_connecting = true;
  } else if (!setup.peers_offer) {
    setup.peers_offer = message.take<NetChannels::Offer>();
  }
  service_->nudge();
}

}  // namespace weft::link
