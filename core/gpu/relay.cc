#include "gpu/relay.h"

#include <bit>

namespace weft::gpu {
namespace {

using HeaderWords = std::array<uint32_t, kHeaderLines>;

uint64_t acquire(uint64_t& word) { return std::atomic_ref(word).load(std::memory_order_acquire); }
void release(uint64_t& word, uint64_t value) {
  std::atomic_ref(word).store(value, std::memory_order_release);
}

std::span<std::byte> bytes_of(auto& object) { return std::as_writable_bytes(std::span(&object, 1)); }

}  // namespace

Relay::Relay(link::NetChannels::Ends ends, std::shared_ptr<RankMemory> memory, bool on_device)
    : memory_(std::move(memory)),
      key_{ends.peer, ends.lane},
      on_device_(on_device),
      channels_(std::move(ends), memory_->slot_bytes(),
                [this](int channel, bool sending) { return areas(channel, sending); }) {}

// The slots for receiving come first, and then those for sending.
void Relay::make_memory() {
  const Device& device = memory_->device();
  const size_t bytes = memory_->slots_bytes();
  mailboxes_ = pin(device, 2 * memory_->mailboxes_bytes());
  headers_ = Mapping(memory_->channels() * sizeof(Headers));
  const Pinned slots =
      on_device_ ? Pinned{allocate(device, Memory::shared, 2 * bytes)} : pin(device, 2 * bytes);
  memory_->keep(key_.lane, bundle(mailboxes_, slots), on_device_ ? 2 * bytes : 0);
  slots_ = on_device_ ? slots.on_device<std::byte>() : slots.data;
  memory_->write(memory_->link(key_), Link{.own = mailboxes_.on_device<Mailbox>(),
                                           .peers = mailboxes_.on_device<Mailbox>() + memory_->channels(),
                                           .own_slots = slots.on_device<std::byte>(),
                                           .peers_slots = slots.on_device<std::byte>() + bytes,
                                           .slots_only = true});
}

link::NetChannels::Areas Relay::areas(int channel, bool sending) {
  if (channel >= memory_->channels()) fail(ncclInternalError, "the peer asks for channel {}", channel);
  if (slots_ == nullptr) make_memory();
  if (on_device_) memory_->device().call("run a net plugin", &Module::set_device);
  return {{bytes_of(headers(channel)), NCCL_PTR_HOST},
          {{slot(sending, channel, 0), kDepth * memory_->slot_bytes()},
           on_device_ ? NCCL_PTR_CUDA : NCCL_PTR_HOST}};
}

std::byte* Relay::slot(bool sending, int channel, uint64_t message) const {
  return slots_ + (sending ? memory_->slots_bytes() : 0) +
         slot_offset(memory_->slot_bytes(), channel, message);
}

bool Relay::pump() {
  return channels_.guarded([&] {
    bool progressed = false;
    for (int channel = 0; channel < memory_->channels(); ++channel) {
      progressed |= send(channel);
      progressed |= receive(channel);
    }
    return progressed;
  });
}

// A cell bears an older flag until its message has been written, and a newer one once it has been reused.
bool Relay::is_flushed() const {
  for (int channel = 0; channel < memory_->channels(); ++channel) {
    const uint64_t next = outflows_[channel].done / 2;
    const uint32_t flag = flag_in(acquire(from_kernel(channel).cells[next % kDepth].header[0]));
    if (static_cast<int32_t>(flag - flag_of(next)) >= 0) return false;
  }
  return true;
}

std::optional<Header> Relay::kernels_header(int channel, uint64_t message) const {
  HeaderWords words{};
  for (size_t i = 0; i < kHeaderLines; ++i) {
    const Line line = acquire(from_kernel(channel).cells[message % kDepth].header[i]);
    if (flag_in(line) != flag_of(message)) return std::nullopt;
    words[i] = data_in(line);
  }
  return std::bit_cast<Header>(words);
}

bool Relay::send(int channel) {
  Outflow& flow = outflows_[channel];
  bool progressed = false;
  for (; post_next_part(channel); ++flow.posted) progressed = true;
  while (flow.done < flow.posted) {
    Request* request = flow.requests[flow.done % flow.requests.size()];
    if (request != nullptr && !channels_.net().test(request)) break;
    release(to_kernel(channel).consumed, ++flow.done / 2);
    progressed = true;
  }
  return progressed;
}

bool Relay::post_next_part(int channel) {
  Outflow& flow = outflows_[channel];
  if (flow.posted - flow.done == flow.requests.size()) return false;
  const uint64_t message = flow.posted / 2;
  Header& header = headers(channel).out[message % kDepth];
  Request*& request = flow.requests[flow.posted % flow.requests.size()] = nullptr;
  if (flow.posted % 2 == 0) {
    const auto written = kernels_header(channel, message);
    if (!written || !channels_.ask_for(channel)) return false;
    header = *written;
    request = channels_.send(channel, kHeaders, bytes_of(header));
  } else if (header.bytes == 0) {
    return true;
  } else {
    request = channels_.send(channel, kSlots, {slot(true, channel, message), header.bytes});
  }
  return request != nullptr;
}

// Only what the kernel waits for is received. So its slot is free, idle connections cost no polling, and no
// receive is open when a link closes.
bool Relay::receive(int channel) {
  using Stage = decltype(Inflow::stage);
  Inflow& flow = inflows_[channel];
  if (flow.request == nullptr && !post_receive(channel)) return false;
  if (!channels_.net().test(flow.request)) return false;
  flow.request = nullptr;
  const Header& header = headers(channel).in;
  if (header.bytes > memory_->slot_bytes() || header.carriage != Carriage::slot)
    fail(ncclInternalError, "net plugin {} delivered a damaged message", channels_.net().name());
  if (flow.stage == Stage::header && header.bytes > 0) {
    flow.stage = Stage::payload;
    return true;
  }
  if (flow.stage == Stage::payload && on_device_) {
    flow.stage = Stage::flush;
    flow.request = channels_.flush(channel, kSlots, {slot(false, channel, flow.delivered), header.bytes});
    if (flow.request != nullptr) return true;
  }
  flow.stage = Stage::header;
  deliver(channel);
  return true;
}

bool Relay::post_receive(int channel) {
  Inflow& flow = inflows_[channel];
  Header& header = headers(channel).in;
  if (flow.stage == decltype(flow.stage)::payload) {
    flow.request = channels_.receive(channel, kSlots, {slot(false, channel, flow.delivered), header.bytes});
  } else if (acquire(from_kernel(channel).awaited) > flow.delivered && channels_.ask_for(channel)) {
    acquire(from_kernel(channel).consumed);  // After the kernel's last read of the slot.
    flow.request = channels_.receive(channel, kHeaders, bytes_of(header));
  }
  return flow.request != nullptr;
}

// The first line releases the payload, so it goes last.
void Relay::deliver(int channel) {
  const uint64_t message = inflows_[channel].delivered++;
  const auto words = std::bit_cast<HeaderWords>(headers(channel).in);
  for (size_t i = kHeaderLines; i-- > 0;)
    release(to_kernel(channel).cells[message % kDepth].header[i], make_line(words[i], flag_of(message)));
}

}  // namespace weft::gpu
