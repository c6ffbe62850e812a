#include "link/net_channels.h"

#include "link/link.h"

namespace weft::link {
namespace {

constexpr int kDevice = 0;

}  // namespace

NetChannels::NetChannels(Ends ends, size_t largest_message, AreasFor areas_for)
    : ends_(std::move(ends)), areas_for_(std::move(areas_for)) {
  if (const size_t most = net().devices()[kDevice].max_message_bytes; most < largest_message) {
    fail(ncclInvalidUsage, "net plugin {} has a maxP2pBytes of {}, and Weft needs {}", net().name(), most,
         largest_message);
  }
}

NetChannels::~NetChannels() {
  for (const Channel& channel : channels_) {
    for (const End* end : {&channel.out, &channel.in}) {
      for (auto* registration : end->registrations) net().deregister_memory(end->connection, registration);
    }
    if (channel.out.connection != nullptr) net().close_sender(channel.out.connection);
    if (channel.in.connection != nullptr) net().close_receiver(channel.in.connection);
    if (channel.listener != nullptr) net().close_listener(channel.listener);
  }
}

plugin::NetHandle NetChannels::listen(int channel) {
  plugin::NetHandle handle{};
  channels_[channel].listener = net().listen(kDevice, handle);
  return handle;
}

bool NetChannels::connect(int channel, plugin::NetHandle& peers) {
  return channels_[channel].out.connection != nullptr || open(channel, true, net().connect(kDevice, peers));
}

bool NetChannels::accept(int channel) {
  Channel& accepting = channels_[channel];
  if (accepting.in.connection != nullptr) return true;
  if (!open(channel, false, net().accept(accepting.listener))) return false;
  net().close_listener(std::exchange(accepting.listener, nullptr));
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
  return true;
}

void NetChannels::break_down(const Error& error) {
  broken_.emplace(error.code(), fmt::format("the link to {} broke: {}", ends_.peer_name, error.what()));
  broken_at_ = Clock::now();
}

void NetChannels::await_verdict() const {
  if (Clock::now() - broken_at_ > kTimeForAVerdict) throw Error(*broken_);
}

}  // namespace weft::link
