#include "link/net_link.h"

#include <algorithm>
#include <bit>

namespace weft::link {
namespace {

// Less is not worth a connection of its own.
constexpr size_t kSmallestStripe = 4 << 10;

// Less is quicker copied than sent apart from its head, or through a second device.
constexpr size_t kSmallestBulk = 32 << 10;

}  // namespace

NetLink::NetLink(NetChannels::Ends ends, size_t message_bytes)
    : buffer_bytes_(kPayloadOffset + message_bytes),
      out_(schedule::kLinkDepth * buffer_bytes_),
      in_(schedule::kLinkDepth * buffer_bytes_),
      channels_(std::move(ends), sizeof(Head) + message_bytes, [this](int /*channel*/, bool sending) {
        const Mapping& memory = sending ? out_ : in_;
        return NetChannels::Areas{{{memory.data(), memory.size()}}};
      }) {}

size_t NetLink::largest_payload(const plugin::Net& net) {
  return std::max(net.largest_message(), sizeof(Head)) - sizeof(Head);
}

std::span<std::byte> NetLink::Transit::stripe(uint32_t index) const {
  const size_t lines = schedule::pieces(layout.payload_bytes, layout.stripes * kPayloadOffset);
  const schedule::Range range = schedule::piece(layout.payload_bytes, lines * kPayloadOffset, index);
  return {payload + range.offset, range.count};
}

void NetLink::Flow::finish_oldest() {
  trace(finished++).end();
  if (is_idle()) begun = started = finished = 0;  // The first buffer is the most likely to be in the cache.
}

bool NetLink::Flow::has_any_in_place() {
  for (uint64_t number = finished; number < begun; ++number) {
    if (transit(number).is_in_place()) return true;
  }
  return false;
}

std::byte* NetLink::next_buffer(const Mapping& memory, const Flow& flow) const {
  return memory.data() + flow.begun % schedule::kLinkDepth * buffer_bytes_;
}

// Both ends come to the same answer, and have its channels made.
NetLink::Layout NetLink::layout_of(const CallId& call, size_t bytes) {
  const bool is_bulk = bytes >= kSmallestBulk;
  const size_t channels = 1 + std::bit_cast<Volume>(call.bytes).further_channels;
  const auto stripes = std::min<size_t>(
      {channels * (is_bulk ? channels_.rails() : 1), bytes / kSmallestStripe, schedule::kMostChannels});
  if (stripes > 1) channels_.ask_for(static_cast<int>(stripes) - 1);
  return {static_cast<uint32_t>(bytes), static_cast<uint32_t>(is_bulk || stripes > 1 ? stripes : 0)};
}

NetLink::Transit& NetLink::begin(bool sending, Layout layout, size_t bytes) {
  Flow& flow = sending ? sends_ : receives_;
  std::byte* buffer = next_buffer(sending ? out_ : in_, flow);
  flow.trace(flow.begun).begin(channels_.peer(), sending, bytes);
  return flow.transit(flow.begun++) = {buffer, buffer + kPayloadOffset, layout};
}

// Posts the parts in order, as far as they can be. Returns whether that was all of them.
bool NetLink::start(bool sending, uint64_t number) {
  Flow& flow = sending ? sends_ : receives_;
  Transit& transit = flow.transit(number);
  MessageTrace& trace = flow.trace(number);
  // A head's receive has room for any message, so that one from another call arrives and can be reported.
  const size_t with_head = !sending                     ? buffer_bytes_ - kPayloadOffset
                           : transit.layout.stripes > 0 ? 0
                                                        : transit.layout.payload_bytes;
  for (uint32_t& part = transit.started; part <= transit.layout.stripes; ++part) {
    const int channel = part == 0 ? 0 : static_cast<int>(part) - 1;
    if (!channels_.is_usable(channel)) return false;
    const std::span<std::byte> bytes = part == 0
                                           ? std::span(transit.buffer + kHeadOffset, sizeof(Head) + with_head)
                                           : transit.stripe(channel);
    transit.requests[part] = sending ? channels_.send(channel, 0, bytes, trace.handle())
                                     : channels_.receive(channel, 0, bytes, trace.handle());
    if (transit.requests[part] == nullptr) return false;
  }
  if (sending) trace.record(ncclProfilerProxyStepSendWait);
  return true;
}

void NetLink::start_all(bool sending) {
  Flow& flow = sending ? sends_ : receives_;
  while (flow.started < flow.begun && start(sending, flow.started)) ++flow.started;
}

bool NetLink::has_ended(Transit& transit, uint32_t part) {
  if (part >= transit.started) return false;
  plugin::Net::Request*& request = transit.requests[part];
  if (request != nullptr && channels_.net().test(request)) request = nullptr;
  return request == nullptr;
}

bool NetLink::has_ended(Transit& transit) {
  if (!has_ended(transit, 0)) return false;  // The first stripe is behind it on its connection.
  bool ended = true;
  for (uint32_t part = 1; part <= transit.layout.stripes; ++part) ended &= has_ended(transit, part);
  return ended;
}

// The kernel buffers a stream whether or not a receive is posted, and a later one can name the user's buffer.
bool NetLink::expect(const CallId& call, size_t bytes) {
  if (channels_.takes_any_memory()) return true;
  if (receives_.is_full()) return false;
  expected_ = call;
  begin(false, layout_of(call, bytes), bytes);
  channels_.guarded([&] {
    start_all(false);
    return true;
  });
  return true;
}

bool NetLink::offer_room(std::span<std::byte> room) {
  if (!sends_in_place(room.size())) return false;
  offered_ = room;
  return true;
}

void NetLink::read_head(Transit& transit) {
  const Layout sent = transit.head().layout;
  const bool is_as_expected = sent.stripes == transit.layout.stripes &&
                              (sent.stripes == 0 || sent.payload_bytes == transit.layout.payload_bytes);
  const bool is_possible = sent.stripes <= schedule::kMostChannels &&
                           sent.payload_bytes <= buffer_bytes_ - kPayloadOffset &&
                           (is_as_expected || expected_ != transit.head().header.call);
  if (!is_possible)
    fail(ncclInternalError, "net plugin {} delivered a damaged message", channels_.net().name());
  stage_ = expected_ && !is_as_expected ? Stage::unreadable : Stage::payload;
  if (expected_ || sent.stripes == 0) return;
  transit.layout = sent;
  if (offered_.size() == sent.payload_bytes) transit.payload = offered_.data();
  receives_.started = receives_.finished;
  start_all(false);
}

bool NetLink::receive() {
  Transit& oldest = receives_.transit(receives_.finished);
  start_all(false);
  if (stage_ == Stage::head && has_ended(oldest, 0)) read_head(oldest);
  if (stage_ != Stage::payload || !has_ended(oldest)) return stage_ == Stage::unreadable;
  stage_ = Stage::arrived;
  const MessageTrace& trace = receives_.trace(receives_.finished);
  trace.record(ncclProfilerProxyStepRecvFlushWait);
  trace.record(ncclProfilerProxyStepRecvGPUWait);
  return true;
}

Incoming NetLink::peek(size_t bytes) {
  if (receives_.is_idle()) {
    expected_.reset();
    begin(false, {}, bytes);
  }
  if (stage_ < Stage::arrived && !channels_.guarded([&] { return receive(); })) return {};
  const Transit& oldest = receives_.transit(receives_.finished);
  return {&oldest.head().header, stage_ == Stage::arrived ? oldest.payload : nullptr};
}

void NetLink::consume() {
  stage_ = Stage::head;
  offered_ = {};
  receives_.finish_oldest();
}

std::byte* NetLink::claim(size_t /*bytes*/) {
  if (sends_.is_full()) settle();
  return sends_.is_full() ? nullptr : next_buffer(out_, sends_) + kPayloadOffset;
}

bool NetLink::post(const Header& header, size_t bytes) {
  const Transit& transit = begin(true, layout_of(header.call, bytes), bytes);
  transit.head() = {transit.layout, header};
  return settle();
}

bool NetLink::sends_in_place(size_t bytes) const {
  return bytes >= kSmallestBulk && channels_.takes_any_memory();
}

void NetLink::lend(const Header& header, Loan /*loan*/, std::span<const std::byte> data) {
  Transit& transit = begin(true, layout_of(header.call, data.size()), data.size());
  transit.head() = {transit.layout, header};
  transit.payload = const_cast<std::byte*>(data.data());
  settle();
}

bool NetLink::settle() {
  return sends_.is_idle() || channels_.guarded([&] {
    start_all(true);
    while (!sends_.is_idle() && has_ended(sends_.transit(sends_.finished))) sends_.finish_oldest();
    return sends_.is_idle();
  });
}

void NetLink::abandon() noexcept {
  offered_ = {};
  if (sends_.has_any_in_place() || receives_.has_any_in_place()) channels_.cut();
}

}  // namespace weft::link
