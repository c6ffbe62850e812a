#include "link/net_channels.h"

#include <algorithm>

namespace weft::link {

NetChannels::NetChannels(Ends ends, size_t largest_message, AreasFor areas_for)
    : ends_(std::move(ends)), areas_for_(std::move(areas_for)) {
  if (const size_t most = net().largest_message(); most < largest_message) {
    fail(ncclInvalidUsage, "net plugin {} has a maxP2pBytes of {}, and Weft needs {}", net().name(), most,
         largest_message);
  }
}

NetChannels::~NetChannels() {
  for (Channel& channel : channels_) close(channel);
}

void NetChannels::close(Channel& channel) const noexcept {
  for (End* end : {&channel.out, &channel.in}) {
    for (auto* registration : end->registrations) net().deregister_memory(end->connection, registration);
  }
  if (channel.out.connection != nullptr) net().close_sender(channel.out.connection);
  if (channel.in.connection != nullptr) net().close_receiver(channel.in.connection);
  if (channel.listener != nullptr) net().close_listener(std::exchange(channel.listener, nullptr));
  channel.out = channel.in = {};
}

// The others belong to the service thread, and have no transfers.
void NetChannels::cut() noexcept {
  is_cut_ = true;
  for (Channel& channel : channels_) {
    if (channel.usable.load(std::memory_order_acquire)) close(channel);
  }
}

int NetChannels::own_rails() const {
  return std::min(static_cast<int>(net().chosen_devices().size()), schedule::kMostChannels);
}

// Both ends begin at the same place, so like machines keep to one rail. Links begin at different places, so
// small messages use all devices.
int NetChannels::device_of(int channel) const {
  const std::span<const int> devices = net().chosen_devices();
  return devices[(static_cast<size_t>(ends_.rank) + ends_.peer + channel) % devices.size()];
}

// A rank that has completed its calls has read all that was sent for them. Puts come unasked.
bool NetChannels::offers_two_way() const { return net().can_turn_around() && ends_.lane != Lane::one_sided; }

NetChannels::Offer NetChannels::listen(int channel) {
  Offer offer{.rails = own_rails(), .two_way = offers_two_way() ? 1 : 0};
  channels_[channel].listener = net().listen(device_of(channel), offer.handle);
  return offer;
}

// A two-way connection is made by the lower rank.
bool NetChannels::connect(int channel, Offer& peers) {
  if (channel == 0) rails_ = std::clamp(peers.rails, 1, own_rails());
  Channel& made = channels_[channel];
  made.two_way = peers.two_way != 0 && offers_two_way();
  if (made.out.connection != nullptr || (made.two_way && ends_.rank > ends_.peer)) return true;
  return open(channel, true, net().connect(device_of(channel), peers.handle));
}

bool NetChannels::accept(int channel) {
  Channel& made = channels_[channel];
  if (made.in.connection != nullptr) return true;
  if (made.two_way && ends_.rank < ends_.peer) {
    if (made.out.connection == nullptr) return false;
    open(channel, false, net().turn_around(made.out.connection));
  } else {
    if (!open(channel, false, net().accept(made.listener))) return false;
    if (made.two_way) open(channel, true, net().turn_around(made.in.connection));
  }
  net().close_listener(std::exchange(made.listener, nullptr));
  return true;
}

bool NetChannels::open(int channel, bool sending, plugin::Net::Connection* connection) {
  if (connection == nullptr) return false;
  End& end = sending ? channels_[channel].out : channels_[channel].in;
  end.connection = connection;
  const Areas areas = areas_for_(channel, sending);
  end.registrations.reserve(areas.size());  // So that none can be lost.
  for (const Area& area : areas)
    end.registrations.push_back(net().register_memory(connection, area.bytes, area.kind));
  // A bundled plugin that pins memory gives a handle for it.
  if (channel == 0 && end.registrations.front() != nullptr) takes_any_memory_ = false;
  return true;
}

void NetChannels::break_down(const Error& error) {
  broken_.emplace(error.code(), fmt::format("the link to {} broke: {}", ends_.peer_name, error.what()));
  broken_at_ = Clock::now();
}

void NetChannels::await_verdict() const {
  if (is_cut_) throw Symptom(ncclInternalError, fmt::format("the link to {} was given up", ends_.peer_name));
  if (Clock::now() - broken_at_ > kTimeForAVerdict) throw Error(*broken_);
}

}  // namespace weft::link
