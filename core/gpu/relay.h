#pragma once

#include <array>
#include <atomic>

#include "gpu/rank_memory.h"
#include "link/net_channels.h"

namespace weft::gpu {

// Stands in for a peer across a network: to a kernel it is the other end of a link. Each channel has its own
// connections, over which a message goes as its header and then its payload. The plugin moves payloads
// straight between the slots, which are in device memory if it takes that, and else pinned.
class Relay {
 public:
  Relay(link::NetChannels::Ends ends, std::shared_ptr<RankMemory> memory, bool on_device);

  link::NetChannels& channels() { return channels_; }

  // Once the first channel is usable. Returns whether it got anywhere, and throws if the link has broken.
  bool pump();

  // Whether the net needs nothing more from this rank. Any thread may ask.
  bool is_flushed() const;

 private:
  using Request = plugin::Net::Request;

  // Registered with each connection.
  enum Area { kHeaders, kSlots };

  struct Headers {
    std::array<Header, kDepth> out;
    Header in;
  };

  // Part 2n is the header of message n, and part 2n + 1 its payload.
  struct Outflow {
    std::array<Request*, 2 * kDepth> requests{};
    uint64_t posted = 0;
    std::atomic<uint64_t> done = 0;
  };

  struct Inflow {
    enum class Stage { header, payload, flush } stage = Stage::header;
    Request* request = nullptr;
    uint64_t delivered = 0;
  };

  void make_memory();
  link::NetChannels::Areas areas(int channel, bool sending);
  bool send(int channel);
  bool post_next_part(int channel);
  bool receive(int channel);
  bool post_receive(int channel);
  void deliver(int channel);
  std::optional<Header> kernels_header(int channel, uint64_t message) const;

  // As the host sees them.
  Mailbox& to_kernel(int channel) const { return mailboxes_.on_host<Mailbox>()[channel]; }
  Mailbox& from_kernel(int channel) const { return to_kernel(memory_->channels() + channel); }
  Headers& headers(int channel) const { return reinterpret_cast<Headers*>(headers_.data())[channel]; }

  // As the plugin does.
  std::byte* slot(bool sending, int channel, uint64_t message) const;

  std::shared_ptr<RankMemory> memory_;
  link::LinkKey key_;
  bool on_device_;
  Pinned mailboxes_;
  Mapping headers_;
  std::byte* slots_ = nullptr;
  std::array<Outflow, schedule::kMostChannels> outflows_;
  std::array<Inflow, schedule::kMostChannels> inflows_;
  link::NetChannels channels_;  // Closed while the memory is still there.
};

}  // namespace weft::gpu
