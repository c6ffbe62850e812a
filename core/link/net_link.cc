#include "link/net_link.h"

#include <algorithm>
#include <bit>

namespace weft::link {
namespace {

constexpr int kDevice = 0;

// Less is not worth a connection of its own.
constexpr size_t kSmallestStripe = 4 << 10;

// A connection also breaks when the peer has failed for another rank's fault. The control channel knows
// whose, and gets this long to say so.
constexpr std::chrono::milliseconds kTimeForAVerdict{300};

}  // namespace

NetLink::NetLink(std::shared_ptr<plugin::Net> net, size_t message_bytes, int rank, int peer,
                 std::string peer_name, WantChannel want_channel)
    : net_(std::move(net)),
      buffer_bytes_(kPayloadOffset + message_bytes),
      rank_(rank),
      peer_(peer),
      peer_name_(std::move(peer_name)),
      want_channel_(std::move(want_channel)),
      out_(schedule::kLinkDepth * buffer_bytes_),
      in_(buffer_bytes_) {
  if (largest_payload(*net_) < message_bytes) {
    fail(ncclInvalidUsage, "net plugin {} has a maxP2pBytes of {}, and Weft needs {}", net_->name(),
         net_->devices()[kDevice].max_message_bytes, sizeof(Head) + message_bytes);
  }
}

size_t NetLink::largest_payload(const plugin::Net& net) {
  return std::max(net.devices()[kDevice].max_message_bytes, sizeof(Head)) - sizeof(Head);
}

NetLink::~NetLink() {
  for (const Channel& channel : channels_) {
    for (const End& end : {channel.out, channel.in}) {
      if (end.registration) net_->deregister_memory(end.connection, *end.registration);
    }
    if (channel.out.connection != nullptr) net_->close_sender(channel.out.connection);
    if (channel.in.connection != nullptr) net_->close_receiver(channel.in.connection);
    if (channel.listener != nullptr) net_->close_listener(channel.listener);
  }
}

plugin::NetHandle NetLink::listen(int channel) {
  plugin::NetHandle handle{};
  channels_[channel].listener = net_->listen(kDevice, handle);
  return handle;
}

bool NetLink::connect(int channel, plugin::NetHandle& peers) {
  End& out = channels_[channel].out;
  return out.connection != nullptr || open(out, net_->connect(kDevice, peers), out_);
}

bool NetLink::accept(int channel) {
  Channel& accepting = channels_[channel];
  if (accepting.in.connection != nullptr) return true;
  if (!open(accepting.in, net_->accept(accepting.listener), in_)) return false;
  net_->close_listener(std::exchange(accepting.listener, nullptr));
  return true;
}

bool NetLink::open(End& end, plugin::Net::Connection* connection, const Mapping& memory) {
  end.connection = connection;
  if (connection == nullptr) return false;
  end.registration = net_->register_memory(connection, {memory.data(), memory.size()});
  return true;
}

template <typename Transfer>
bool NetLink::guarded(Transfer transfer) {
  if (broken_) [[unlikely]] {
    if (Clock::now() - broken_at_ > kTimeForAVerdict) throw Error(*broken_);
    return false;
  }
  try {
    return transfer();
  } catch (const Error& error) {
    broken_.emplace(error.code(), fmt::format("the link to {} broke: {}", peer_name_, error.what()));
    broken_at_ = Clock::now();
    return false;
  }
}

std::span<std::byte> NetLink::stripe(std::byte* buffer, uint32_t index) {
  const size_t bytes = head(buffer).payload_bytes;
  const size_t lines = schedule::pieces(bytes, head(buffer).stripes * kPayloadOffset);
  const schedule::Range range = schedule::piece(bytes, lines * kPayloadOffset, index);
  return {buffer + kPayloadOffset + range.offset, range.count};
}

// Posts the parts in order, as far as they can be. Returns whether that was all of them.
template <typename Post>
bool NetLink::start(Transit& transit, std::byte* buffer, size_t head_bytes, Post post) {
  for (uint32_t& part = transit.started; part < transit.parts; ++part) {
    const Channel& channel = channels_[part == 0 ? 0 : part - 1];
    if (!channel.usable.load(std::memory_order_acquire)) return false;
    transit.requests[part] =
        post(channel, part == 0 ? std::span(buffer + kHeadOffset, head_bytes) : stripe(buffer, part - 1));
    if (transit.requests[part] == nullptr) return false;
  }
  return true;
}

bool NetLink::has_ended(Transit& transit) {
  bool ended = transit.started == transit.parts;
  for (uint32_t part = 0; part < transit.started; ++part) {
    plugin::Net::Request*& request = transit.requests[part];
    if (request == nullptr || net_->test(request)) {
      request = nullptr;
    } else if (part == 0) {
      return false;  // The first stripe is behind it on its connection.
    } else {
      ended = false;
    }
  }
  return ended;
}

// The first receive has room for any message, so that one from another call arrives and can be reported.
bool NetLink::receive() {
  start(receive_, in_.data(), buffer_bytes_ - kHeadOffset,
        [&](const Channel& channel, std::span<std::byte> room) {
          return net_->receive(channel.in.connection, room, *channel.in.registration, peer_,
                               receive_trace_.handle());
        });
  if (!has_ended(receive_)) return false;
  const Head& arrived = head(in_.data());
  if (arrived.stripes > channels_.size() || arrived.payload_bytes > buffer_bytes_ - kPayloadOffset)
    fail(ncclInternalError, "net plugin {} delivered a damaged message", net_->name());
  return std::exchange(receive_.parts, 1 + arrived.stripes) == 1 + arrived.stripes || receive();
}

Incoming NetLink::peek(size_t bytes) {
  if (!arrived_) {
    receive_trace_.begin(peer_, false, bytes);
    arrived_ = guarded([&] { return receive(); });
    if (!arrived_) return {};
    receive_ = {};
    receive_trace_.record(ncclProfilerProxyStepRecvFlushWait);
    receive_trace_.record(ncclProfilerProxyStepRecvGPUWait);
  }
  return {&head(in_.data()).header, in_.data() + kPayloadOffset};
}

void NetLink::consume() {
  arrived_ = false;
  receive_trace_.end();
}

std::byte* NetLink::send_buffer(uint64_t number) const {
  return out_.data() + number % sends_.size() * buffer_bytes_;
}

std::byte* NetLink::claim(size_t /*bytes*/) {
  if (posted_ - finished_ == sends_.size()) settle();
  return posted_ - finished_ < sends_.size() ? send_buffer(posted_) + kPayloadOffset : nullptr;
}

bool NetLink::post(const Header& header, size_t bytes) {
  const auto channels = std::min<uint32_t>(1 + std::bit_cast<Volume>(header.call.bytes).further_channels,
                                           bytes / kSmallestStripe);
  while (wanted_channels_ < channels) want_channel_(wanted_channels_++);
  const uint32_t stripes = channels > 1 ? channels : 0;
  head(send_buffer(posted_)) = {static_cast<uint32_t>(bytes), stripes, header};
  send_traces_[posted_ % sends_.size()].begin(peer_, true, bytes);
  sends_[posted_++ % sends_.size()] = {.parts = 1 + stripes};
  return settle();
}

bool NetLink::start_send(uint64_t number) {
  std::byte* buffer = send_buffer(number);
  MessageTrace& trace = send_traces_[number % sends_.size()];
  const size_t with_head = head(buffer).stripes == 0 ? head(buffer).payload_bytes : 0;
  const auto send = [&](const Channel& channel, std::span<std::byte> data) {
    return net_->send(channel.out.connection, data, *channel.out.registration, rank_, trace.handle());
  };
  if (!start(sends_[number % sends_.size()], buffer, sizeof(Head) + with_head, send)) return false;
  trace.record(ncclProfilerProxyStepSendWait);
  return true;
}

bool NetLink::settle() {
  return finished_ == posted_ || guarded([&] {
           while (started_ < posted_ && start_send(started_)) ++started_;
           while (finished_ < posted_ && has_ended(sends_[finished_ % sends_.size()]))
             send_traces_[finished_++ % sends_.size()].end();
           if (finished_ < posted_) return false;
           posted_ = started_ = finished_ = 0;  // The first buffer is the one most likely to be in the cache.
           return true;
         });
}

}  // namespace weft::link
