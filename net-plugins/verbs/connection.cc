#include "connection.h"

#include <arpa/inet.h>

#include <bit>
#include <utility>

namespace weft::verbs {
namespace {

constexpr size_t kSmallestPart = 32 << 10;  // Less is not worth a request of its own.
constexpr size_t kPartAlignment = 128;      // NCCL's LL128 counts on such a line arriving whole.
constexpr uint32_t kMostFlushReads = sdk::kLargestNetGroup;

// The device would refuse other memory too, but break the connection and not say why.
const Region* region_of(const sdk::NetMessage& message) {
  if (message.size == 0) return nullptr;
  const auto* region = static_cast<const Region*>(message.registration);
  if (region == nullptr || !region->contains({message.data, message.size})) {
    throw Error(ncclInvalidArgument,
                "a buffer of " + std::to_string(message.size) + " bytes is not within its registration");
  }
  return region;
}

uintptr_t address_of(const sdk::NetMessage& message) { return reinterpret_cast<uintptr_t>(message.data); }

}  // namespace

Connection::Connection(const std::shared_ptr<Adapter>& adapter, const Device& device,
                       const QueuePairs::Shape& shape)
    : adapter_(adapter), credits_(*adapter, kMostCredits * sizeof(Credit)), pairs_(adapter, device, shape) {}

// The adapter may live on, and a forgotten region would stay in its cache after the memory has gone.
Connection::~Connection() {
  for (Region* region : held_) adapter_->release(region);
}

Region* Connection::hold(const sdk::NetDeviceMemory& memory, Memory kind) {
  held_.reserve(held_.size() + 1);
  return held_.emplace_back(adapter_->acquire(memory, kind));
}

void Connection::deregister_memory(void* registration) {
  const auto held = std::find(held_.begin(), held_.end(), registration);
  if (held == held_.end())
    throw Error(ncclInvalidArgument, "the memory is not registered with this connection");
  adapter_->release(*held);
  held_.erase(held);
}

Sender::Sender(const std::shared_ptr<Adapter>& adapter, const Device& device)
    : Connection(adapter, device, {device.settings.queue_pairs, kMostMessages, kMostCredits, 0}) {
  for (size_t i = 0; i < kMostCredits; ++i) await_credit(i);
  pairs_.check();
}

// A writable registration can serve a receiver too, but a sender's memory may not allow one.
void* Sender::register_memory(std::span<std::byte> memory) {
  try {
    return hold({memory}, Memory::host);
  } catch (const Error&) {
    return hold({memory}, Memory::read_only);
  }
}

void Sender::await_credit(size_t index) {
  ibv_sge room = credits_.segment(&credits_.at<Credit>(index), sizeof(Credit));
  pairs_.receive(0, index, &room);
}

bool Sender::start(std::span<const sdk::NetMessage> group) {
  const sdk::NetMessage& message = group[0];
  const Region* const region = region_of(message);
  if (unfilled_[oldest_credit_] == 0) poll();
  pairs_.check();
  const std::optional<Credit::Buffer> target = spend_credit(message.tag);
  if (!target) return false;
  if (message.size > target->room) {
    pairs_.break_down({ncclInvalidUsage, "a message of " + std::to_string(message.size) +
                                             " bytes meets a receive of " + std::to_string(target->room) +
                                             " at " + pairs_.peer()});
  } else {
    write(message, region, *target);
  }
  pairs_.check();
  return true;
}

// Nothing if the oldest credit has no buffer left with this tag. Hosts that share a connection then send
// another first.
std::optional<Credit::Buffer> Sender::spend_credit(int tag) {
  uint8_t& unfilled = unfilled_[oldest_credit_];
  for (unsigned rest = unfilled; rest != 0; rest &= rest - 1) {
    const int index = std::countr_zero(rest);
    const Credit::Buffer buffer = credits_.at<Credit>(oldest_credit_).buffers[index];
    if (buffer.tag != tag) continue;
    unfilled ^= 1U << index;
    // Before the write, which frees the receiver to send another.
    if (unfilled == 0) await_credit(std::exchange(oldest_credit_, (oldest_credit_ + 1) % kMostCredits));
    return buffer;
  }
  return std::nullopt;
}

void Sender::write(const sdk::NetMessage& message, const Region* region, const Credit::Buffer& target) {
  const size_t parts = std::clamp<size_t>(message.size / kSmallestPart, 1, pairs_.count());
  const size_t step = message.size / parts / kPartAlignment * kPartAlignment;
  const size_t slot = started_++ % kMostMessages;
  parts_under_way_[slot] = parts;
  for (size_t part = 0; part < parts; ++part) {
    const size_t offset = part * step;
    const auto bytes = static_cast<uint32_t>(part + 1 < parts ? step : message.size - offset);
    ibv_sge source{address_of(message) + offset, bytes, region != nullptr ? region->registration->lkey : 0};
    // The processor copies inline data, and cannot read a GPU's.
    const bool is_inline = region != nullptr && region->kind != Memory::device && pairs_.fits_inline(bytes);
    ibv_send_wr request{.wr_id = slot,
                        .sg_list = &source,
                        .num_sge = bytes > 0 ? 1 : 0,  // Some devices read a length of 0 as 2 GiB.
                        .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                        .send_flags = is_inline ? unsigned{IBV_SEND_INLINE} : 0};
    request.imm_data = htonl(parts * kMostMessages + target.slot % kMostMessages);
    request.wr.rdma = {target.address + offset, target.key};
    pairs_.send(std::exchange(next_pair_, (next_pair_ + 1) % pairs_.count()), request);
  }
}

void Sender::poll() {
  pairs_.poll([&](const ibv_wc& completion) {
    if (completion.opcode == IBV_WC_RDMA_WRITE) {
      --parts_under_way_[completion.wr_id];
    } else {
      unfilled_[completion.wr_id] = (1U << completion.byte_len / sizeof(Credit::Buffer)) - 1;
    }
  });
}

void Sender::transfer(sdk::NetQueue& queue) {
  poll();
  for (; !queue.empty() && parts_under_way_[finished_ % kMostMessages] == 0; ++finished_)
    queue.finish_oldest(queue[0].size);
  pairs_.check();
}

Receiver::Receiver(const std::shared_ptr<Adapter>& adapter, const Device& device, int queue_pairs)
    : Connection(adapter, device, {queue_pairs, kMostCredits, kMostMessages, IBV_ACCESS_REMOTE_WRITE}) {
  for (size_t pair = 0; pair < pairs_.count(); ++pair) {
    for (size_t i = 0; i < kMostMessages; ++i) pairs_.receive(pair, pair, nullptr);
  }
  pairs_.check();
}

bool Receiver::start(std::span<const sdk::NetMessage> group) {
  if (credits_sent_ - credits_delivered_ == kMostCredits) poll();
  pairs_.check();
  if (credits_sent_ - std::min(credits_delivered_, credits_used_) == kMostCredits) return false;

  auto& credit = credits_.at<Credit>(credits_sent_ % kMostCredits);
  for (size_t i = 0; i < group.size(); ++i) {
    const Region* const region = region_of(group[i]);
    const auto slot = static_cast<uint32_t>((started_ + i) % kMostMessages);
    credit.buffers[i] = {address_of(group[i]), region != nullptr ? region->registration->rkey : 0,
                         static_cast<uint32_t>(group[i].size), group[i].tag, slot};
    arrivals_[slot] = {.ends_group = i + 1 == group.size()};
  }
  ibv_sge source = credits_.segment(&credit, group.size() * sizeof(Credit::Buffer));
  pairs_.send(0, {.sg_list = &source,
                  .num_sge = 1,
                  .opcode = IBV_WR_SEND,
                  .send_flags = pairs_.fits_inline(source.length) ? unsigned{IBV_SEND_INLINE} : 0});
  pairs_.check();
  started_ += group.size();
  ++credits_sent_;
  return true;
}

void Receiver::poll() {
  pairs_.poll([&](const ibv_wc& completion) {
    if (completion.opcode == IBV_WC_SEND) {
      ++credits_delivered_;
      return;
    }
    const uint32_t immediate = ntohl(completion.imm_data);
    Arrival& arrival = arrivals_[immediate % kMostMessages];
    arrival.bytes += completion.byte_len;
    arrival.is_whole = ++arrival.parts == immediate / kMostMessages;
    pairs_.receive(completion.wr_id, completion.wr_id, nullptr);
  });
}

void Receiver::transfer(sdk::NetQueue& queue) {
  poll();
  for (; !queue.empty() && arrivals_[finished_ % kMostMessages].is_whole; ++finished_) {
    const Arrival& arrival = arrivals_[finished_ % kMostMessages];
    if (arrival.bytes > queue[0].size)
      throw Error(ncclRemoteError, pairs_.peer() + " wrote more than a receive had room for");
    if (arrival.ends_group) ++credits_used_;
    queue.finish_oldest(arrival.bytes);
  }
  pairs_.check();
}

void* Receiver::register_device_memory(const sdk::NetDeviceMemory& memory) {
  if (!flusher_)
    flusher_ = {Scratch(*adapter_, 1), pairs_.loopback({1, kMostFlushReads, 1, IBV_ACCESS_REMOTE_READ})};
  return Connection::register_device_memory(memory);
}

void Receiver::flush(sdk::NetQueue& queue) {
  if (!flusher_) return Connection::flush(queue);
  Flusher& flusher = *flusher_;
  while (!queue.empty()) {
    for (; flusher.messages < queue.size() && flusher.reads < kMostFlushReads; ++flusher.messages) {
      const sdk::NetMessage& message = queue[flusher.messages];
      const Region* const region = region_of(message);
      if (region == nullptr || region->kind != Memory::device) continue;
      ibv_sge landing = flusher.landing.segment(&flusher.landing.at<std::byte>(0), 1);
      ibv_send_wr read{.sg_list = &landing, .num_sge = 1, .opcode = IBV_WR_RDMA_READ};
      read.wr.rdma = {address_of(message), region->registration->rkey};
      flusher.pair.send(0, read);
      ++flusher.reads;
    }
    flusher.pair.poll([&](const ibv_wc& /*completion*/) { --flusher.reads; });
    flusher.pair.check();
    if (flusher.reads > 0) return;
    for (; flusher.messages > 0; --flusher.messages) queue.finish_oldest(queue[0].size);
  }
}

}  // namespace weft::verbs
