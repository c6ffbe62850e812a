#pragma once

#include <array>

#include "base/memory.h"
#include "link/link.h"
#include "link/net_channels.h"
#include "link/net_trace.h"

namespace weft::link {

// A link through a net plugin. A transfer cannot be cancelled, so the plugin gets only the link's own memory.
// Destruction can block, and belongs on the service thread; transfers run on the caller's.
class NetLink final : public Link {
 public:
  NetLink(NetChannels::Ends ends, size_t message_bytes);

  static size_t largest_payload(const plugin::Net& net);

  NetChannels& channels() { return channels_; }
  size_t memory_bytes() const { return out_.size() + in_.size(); }

  Incoming peek(size_t bytes) override;
  void consume() override;
  std::byte* claim(size_t bytes) override;
  bool post(const Header& header, size_t bytes) override;
  bool settle() override;

 private:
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

  std::byte* send_buffer(uint64_t number) const;
  bool receive();
  bool start_send(uint64_t number);
  template <typename Post>
  bool start(Transit& transit, std::byte* buffer, size_t head_bytes, Post post);
  bool has_ended(Transit& transit);

  size_t buffer_bytes_;
  Mapping out_;
  Mapping in_;

  std::array<Transit, schedule::kLinkDepth> sends_;
  uint64_t posted_ = 0;
  uint64_t started_ = 0;
  uint64_t finished_ = 0;
  Transit receive_;
  bool arrived_ = false;

  std::array<MessageTrace, schedule::kLinkDepth> send_traces_;
  MessageTrace receive_trace_;

  NetChannels channels_;  // Closed while all of the above is still there.
};

}  // namespace weft::link
