// One channel of one link, as one thread of the block uses it. Nothing here waits.
#pragma once

#include <bit>

#include "gpu/kernel/access.h"

namespace weft::gpu::kernel {

constexpr bool is_expected(const Header& header, const CallId& ours, uint32_t significant, uint32_t bytes) {
  const CallId& theirs = header.call;
  return theirs.sequence == ours.sequence && ((theirs.arguments ^ ours.arguments) & significant) == 0 &&
         theirs.bytes == ours.bytes && header.bytes == bytes;
}

class Port {
 public:
  WEFT_DEVICE Port(const Link& link, Counters& counters, int channel, uint32_t slot_bytes)
      : link_(&link),
        counters_(&counters),
        own_(link.own),
        peers_(link.peers),
        slots_only_(link.slots_only),
        channel_(channel),
        slot_bytes_(slot_bytes) {}

  // Receiving.

  // Whether the oldest message has come.
  WEFT_DEVICE bool peek(Header& header) const {
    const Line* const lines = own().cells[counters_->received % kDepth].header;
    const uint32_t flag = flag_of(counters_->received);
    HeaderWords words;
    uint32_t difference = 0;
    WEFT_UNROLL
    for (size_t i = 0; i < kHeaderLines; ++i) {
      const Line line = load_relaxed(&lines[i]);
      words.at[i] = data_in(line);
      difference |= flag_in(line) ^ flag;
    }
    if (difference != 0) {
      if (slots_only_) store_relaxed(&peers().awaited, counters_->received + 1);
      return false;
    }
    header = std::bit_cast<Header>(words);
    if (header.carriage != Carriage::flagged) load_acquire(&lines[0]);
    return true;
  }

  WEFT_DEVICE Location payload(const Header& header) const {
    const uint64_t message = counters_->received;
    if (header.carriage == Carriage::flagged) return in_cell(own(), message);
    if (header.carriage != Carriage::loan) return in_slot(link_->own_slots, message);
    const int64_t* const shifts = link_->shifts;
    const int64_t shift = shifts != nullptr ? load_relaxed(&shifts[header.region % kMostRegions]) : 0;
    return {reinterpret_cast<std::byte*>(header.address + shift), 0, Carriage::loan};
  }

  // After reading a loan: whether its owner may have changed it meanwhile.
  WEFT_DEVICE bool was_abandoned() const {
    fence();
    return load_relaxed(&own().abandoned) != 0;
  }

  // For a loan, after `was_abandoned`.
  WEFT_DEVICE void consume(Carriage carriage) const {
    if (carriage == Carriage::loan) return store_after_fence(&peers().consumed, ++counters_->received);
    publish(&peers().consumed, ++counters_->received, carriage);
  }

  // Sending.

  WEFT_DEVICE Carriage carriage_for(bool flagged, uint16_t region) const {
    if (flagged && !slots_only_) return Carriage::flagged;
    const bool lends = region != 0 && (load_relaxed(&link_->accepted_regions) >> region & 1) != 0;
    return lends ? Carriage::loan : Carriage::slot;
  }

  WEFT_DEVICE bool has_room(Carriage carriage) const {
    if (load_relaxed(&own().consumed) + kDepth <= counters_->sent) return false;
    if (carriage != Carriage::flagged) load_acquire(&own().consumed);
    return true;
  }

  WEFT_DEVICE Location room(Carriage carriage) const {
    if (carriage == Carriage::flagged) return in_cell(peers(), counters_->sent);
    if (carriage == Carriage::slot) return in_slot(link_->peers_slots, counters_->sent);
    return {nullptr, 0, Carriage::loan};
  }

  WEFT_DEVICE void post(const Header& header) const {
    const uint64_t message = counters_->sent++;
    if (header.carriage == Carriage::loan) counters_->lent = message + 1;
    Cell& cell = peers().cells[message % kDepth];
    if (message % kMessagesBetweenSweeps < kDepth && message >= kDepth && !slots_only_) {
      sweep(cell, header, flag_of(message));
    }
    const auto words = std::bit_cast<HeaderWords>(header);
    publish(&cell.header[0], make_line(words.at[0], flag_of(message)), header.carriage);
    WEFT_UNROLL
    for (size_t i = 1; i < kHeaderLines; ++i)
      store_relaxed(&cell.header[i], make_line(words.at[i], flag_of(message)));
  }

  // Whether the peer is done with all loans. The link need not exist.
  WEFT_DEVICE bool is_settled() const {
    return counters_->lent == 0 || load_acquire(&own().consumed) >= counters_->lent;
  }

  WEFT_DEVICE void abandon() const {
    if (is_settled()) return;
    store_relaxed(&peers().abandoned, uint64_t{1});
    fence();
  }

 private:
  struct HeaderWords {
    uint32_t at[kHeaderLines];
  };

  // A flag comes round again after 2^32 messages, so twice in that time each cell's idle lines get a new one.
  static constexpr uint64_t kMessagesBetweenSweeps = uint64_t{1} << 31;

  static WEFT_DEVICE void sweep(Cell& cell, const Header& header, uint32_t flag) {
    const uint32_t used = header.carriage == Carriage::flagged ? packs_in(header.bytes) * kLinesOfPack : 0;
    WEFT_KEEP_LOOP
    for (uint32_t i = used; i < sizeof cell.payload / sizeof(Line); ++i)
      store_relaxed(&cell.payload[i], make_line(0, flag));
  }

  // Flagged lines were read or written whole, and carry their own order.
  static WEFT_DEVICE void publish(uint64_t* word, uint64_t value, Carriage carriage) {
    if (carriage == Carriage::flagged) return store_relaxed(word, value);
    store_release(word, value);
  }

  static WEFT_DEVICE Location in_cell(Mailbox& mailbox, uint64_t message) {
    return {reinterpret_cast<std::byte*>(mailbox.cells[message % kDepth].payload), flag_of(message),
            Carriage::flagged};
  }
  WEFT_DEVICE Location in_slot(std::byte* slots, uint64_t message) const {
    return {slots + slot_offset(slot_bytes_, channel_, message), 0, Carriage::slot};
  }

  WEFT_DEVICE Mailbox& own() const { return own_[channel_]; }
  WEFT_DEVICE Mailbox& peers() const { return peers_[channel_]; }

  const Link* link_;
  Counters* counters_;
  Mailbox* own_;
  Mailbox* peers_;
  bool slots_only_;
  int channel_;
  uint32_t slot_bytes_;
};

}  // namespace weft::gpu::kernel
