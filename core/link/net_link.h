#pragma once

#include <array>

#include "base/memory.h"
#include "link/link.h"
#include "link/net_channels.h"
#include "link/net_trace.h"

namespace weft::link {

// A link through a net plugin. A transfer cannot be cancelled, so the plugin gets only the link's own memory,
// unless it is known to let go of a buffer when its connection is closed. Destruction can block, and belongs
// on the service thread; transfers run on the caller's.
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

  bool expect(const CallId& call, size_t bytes) override;
  bool offer_room(std::span<std::byte> room) override;
  bool sends_in_place(size_t bytes) const override;
  bool claim_loan() override { return claim(0) != nullptr; }
  void lend(const Header& header, Loan loan, std::span<const std::byte> data) override;
  void abandon() noexcept override;

 private:
  // A small payload comes with its head. Any other follows in stripes, one on each channel.
  struct Layout {
    uint32_t payload_bytes = 0;
    uint32_t stripes = 0;
  };

  // Goes on the first channel, and ends where the payload's first line begins.
  struct Head {
    Layout layout;
    Header header;
  };
  static constexpr size_t kPayloadOffset = 64;
  static constexpr size_t kHeadOffset = kPayloadOffset - sizeof(Head);

  // One message on its way. Part 0 is the head, and the stripes follow.
  struct Transit {
    std::byte* buffer = nullptr;
    std::byte* payload = nullptr;  // In that buffer, or in the user's.
    Layout layout;
    uint32_t started = 0;
    std::array<plugin::Net::Request*, 1 + schedule::kMostChannels> requests{};  // Null once done.

    Head& head() const { return *reinterpret_cast<Head*>(buffer + kHeadOffset); }
    std::span<std::byte> stripe(uint32_t index) const;
    bool is_in_place() const { return payload != buffer + kPayloadOffset; }
  };

  // The messages of one direction. Those from `finished` to `begun` are open.
  struct Flow {
    std::array<Transit, schedule::kLinkDepth> transits;
    std::array<MessageTrace, schedule::kLinkDepth> traces;
    uint64_t begun = 0;
    uint64_t started = 0;  // The plugin has all their parts.
    uint64_t finished = 0;

    bool is_full() const { return begun - finished == transits.size(); }
    bool is_idle() const { return begun == finished; }
    Transit& transit(uint64_t number) { return transits[number % transits.size()]; }
    MessageTrace& trace(uint64_t number) { return traces[number % traces.size()]; }
    void finish_oldest();
    bool has_any_in_place();
  };

  std::byte* next_buffer(const Mapping& memory, const Flow& flow) const;
  Layout layout_of(const CallId& call, size_t bytes);
  Transit& begin(bool sending, Layout layout, size_t bytes);
  bool start(bool sending, uint64_t number);
  void start_all(bool sending);
  bool has_ended(Transit& transit, uint32_t part);
  bool has_ended(Transit& transit);
  bool receive();
  void read_head(Transit& transit);

  size_t buffer_bytes_;
  Mapping out_;
  Mapping in_;
  Flow sends_;
  Flow receives_;

  // Of the oldest receive.
  enum class Stage : uint8_t { head, payload, arrived, unreadable } stage_ = Stage::head;
  std::optional<CallId> expected_;  // Set while the open receives were announced, and so have their layouts.
  std::span<std::byte> offered_;

  NetChannels channels_;  // Closed while all of the above is still there.
};

}  // namespace weft::link
