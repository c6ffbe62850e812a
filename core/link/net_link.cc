#include "link/net_link.h"

#include <algorithm>
#include <bit>

namespace weft::link {
namespace {

// Less is not worth a connection of its own.
constexpr size_t kSmallestStripe = 4 << 10;

}  // namespace

NetLink::NetLink(NetChannels::Ends ends, size_t message_bytes)
    : buffer_bytes_(kPayloadOffset + message_bytes),
      out_(schedule::kLinkDepth * buffer_bytes_),
      in_(buffer_bytes_),
      channels_(std::move(ends), sizeof(Head) + message_bytes, [this](int /*channel*/, bool sending) {
        const Mapping& memory = sending ? out_ : in_;
        return NetChannels::Areas{{{memory.data(), memory.size()}}};
      }) {}

size_t NetLink::largest_payload(const plugin::Net& net) {
  return std::max(net.devices().front().max_message_bytes, sizeof(Head)) - sizeof(Head);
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
    const int channel = part == 0 ? 0 : part - 1;
    if (!channels_.is_usable(channel)) return false;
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
    if (request == nullptr || channels_.net().test(request)) {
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
  start(receive_, in_.data(), buffer_bytes_ - kHeadOffset, [&](int channel, std::span<std::byte> room) {
    return channels_.receive(channel, 0, room, receive_trace_.handle());
  });
  if (!has_ended(receive_)) return false;
  const Head& arrived = head(in_.data());
  if (arrived.stripes > schedule::kMostChannels || arrived.payload_bytes > buffer_bytes_ - kPayloadOffset)
    fail(ncclInternalError, "net plugin {} delivered a damaged message", channels_.net().name());
  return std::exchange(receive_.parts, 1 + arrived.stripes) == 1 + arrived.stripes || receive();
}

Incoming NetLink::peek(size_t bytes) {
  if (!arrived_) {
    receive_trace_.begin(channels_.peer(), false, bytes);
    arrived_ = channels_.guarded([&] { return receive(); });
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
  const uint32_t stripes = channels > 1 ? channels : 0;
  if (stripes > 0) channels_.ask_for(stripes - 1);
  head(send_buffer(posted_)) = {static_cast<uint32_t>(bytes), stripes, header};
  send_traces_[posted_ % sends_.size()].begin(channels_.peer(), true, bytes);
  sends_[posted_++ % sends_.size()] = {.parts = 1 + stripes};
  return settle();
}

bool NetLink::start_send(uint64_t number) {
  std::byte* buffer = send_buffer(number);
  MessageTrace& trace = send_traces_[number % sends_.size()];
  const size_t with_head = head(buffer).stripes == 0 ? head(buffer).payload_bytes : 0;
  const auto send = [&](int channel, std::span<std::byte> data) {
    return channels_.send(channel, 0, data, trace.handle());
  };
  if (!start(sends_[number % sends_.size()], buffer, sizeof(Head) + with_head, send)) return false;
  trace.record(ncclProfilerProxyStepSendWait);
  return true;
}

bool NetLink::settle() {
  return finished_ == posted_ || channels_.guarded([&] {
    while (started_ < posted_ && start_send(started_)) ++started_;
    while (finished_ < posted_ && has_ended(sends_[finished_ % sends_.size()]))
      send_traces_[finished_++ % sends_.size()].end();
    if (finished_ < posted_) return false;
    posted_ = started_ = finished_ = 0;  // The first buffer is the one most likely to be in the cache.
    return true;
  });
}

}  // namespace weft::link
