#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/memory.h"
#include "base/waiter.h"
#include "link/link.h"
#include "link/net_trace.h"
#include "plugin/net.h"
#include "schedule/step.h"

namespace weft::link {

// A link through a net plugin. A channel is one connection each way: the first is there from the start, and
// the others are made when a call first wants them. A transfer cannot be cancelled, so the plugin gets only
// the link's own memory. Set-up and destruction can block, and belong on the service thread; transfers run on
// the caller's.
class NetLink final : public Link {
 public:
  using WantChannel = std::function<void(int channel)>;

  NetLink(std::shared_ptr<plugin::Net> net, size_t message_bytes, int rank, int peer, std::string peer_name,
          WantChannel want_channel);
  NetLink(const NetLink&) = delete;
  ~NetLink() override;

  static size_t largest_payload(const plugin::Net& net);

  // A channel's set-up, in this order. The middle two are repeated until they return true.
  plugin::NetHandle listen(int channel);
  bool connect(int channel, plugin::NetHandle& peers);
  bool accept(int channel);
  void put_to_use(int channel) { channels_[channel].usable.store(true, std::memory_order_release); }

  Incoming peek(size_t bytes) override;
  void consume() override;
  std::byte* claim(size_t bytes) override;
  bool post(const Header& header, size_t bytes) override;
  bool settle() override;

 private:
  struct End {
    plugin::Net::Connection* connection = nullptr;
    std::optional<plugin::Net::Registration*> registration;
  };
  struct Channel {
    plugin::Net::Listener* listener = nullptr;
    End out, in;
    std::atomic<bool> usable = false;
  };

  // Goes on the first channel, and ends where the payload's first line begins. The payload comes with it, or
  // else follows in a stripe on each channel. So the receiver need not know what the sender chose.
  struct Head {
    uint32_t payload_bytes;
    uint32_t stripes;
    Header header;
  };
  static constexpr size_t kPayloadOffset = 64;
  static constexpr size_t kHeadOffset = kPayloadOffset - sizeof(Head);

  // One message on its way. Part 0 is the head, and the stripes follow.
  struct Transit {
    uint32_t parts = 1;
    uint32_t started = 0;
    std::array<plugin::Net::Request*, 1 + schedule::kMostChannels> requests{};  // Null once done.
  };

  static Head& head(std::byte* buffer) { return *reinterpret_cast<Head*>(buffer + kHeadOffset); }
  static std::span<std::byte> stripe(std::byte* buffer, uint32_t index);

  bool open(End& end, plugin::Net::Connection* connection, const Mapping& memory);
  std::byte* send_buffer(uint64_t number) const;
  bool receive();
  bool start_send(uint64_t number);
  template <typename Post>
  bool start(Transit& transit, std::byte* buffer, size_t head_bytes, Post post);
  bool has_ended(Transit& transit);
  template <typename Transfer>
  bool guarded(Transfer transfer);

  std::shared_ptr<plugin::Net> net_;
  size_t buffer_bytes_;
  int rank_;
  int peer_;
  std::string peer_name_;
  WantChannel want_channel_;
  Mapping out_;
  Mapping in_;
  std::array<Channel, schedule::kMostChannels> channels_;
  uint32_t wanted_channels_ = 1;

  std::array<Transit, schedule::kLinkDepth> sends_;
  uint64_t posted_ = 0;
  uint64_t started_ = 0;
  uint64_t finished_ = 0;
  Transit receive_;
  bool arrived_ = false;

  std::array<MessageTrace, schedule::kLinkDepth> send_traces_;
  MessageTrace receive_trace_;

  std::optional<Error> broken_;
  Clock::time_point broken_at_;
};

}  // namespace weft::link
