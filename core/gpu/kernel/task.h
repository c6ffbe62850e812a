// One channel's part of one call.
#pragma once

#include "gpu/kernel/formats.h"
#include "gpu/kernel/port.h"
#include "schedule/schedule.h"

namespace weft::gpu::kernel {

class Task {
 public:
  WEFT_DEVICE void load(const Launch& launch, uint32_t index, int own_channel) {
    if (index < kInlineWorks) {
      work = launch.works[index];
    } else {
      work = launch.more[index - kInlineWorks];
    }
    const Rank& owner = *work.rank;
    rank = owner.rank;
    channel = own_channel;
    slot_bytes = owner.slot_bytes;
    links_ = owner.links;
    counters_ = owner.counters + channel;
    channels_ = owner.channels;
    if (!takes_part()) return;
    learn_type();
    take_part();
  }

  WEFT_DEVICE bool takes_part() const { return channel < work.shape.channels; }
  WEFT_DEVICE bool is_transfer() const { return schedule::is_point_to_point(part_.collective); }
  WEFT_DEVICE int ranks() const { return part_.ranks; }

  WEFT_DEVICE Port port(int peer) const {
    return {links_[link_index(is_transfer(), peer)], counters(peer), channel, slot_bytes};
  }

  // Of the calls of its strand, on this channel.
  WEFT_DEVICE uint32_t& call_count() const {
    if (!is_transfer()) return work.rank->collectives[channel];
    Counters& pair = counters(part_.root);
    return part_.collective == schedule::Collective::send ? pair.sends : pair.receives;
  }

  WEFT_DEVICE Progress& progress() const {
    Status& status = *work.rank->status;
    if (!is_transfer()) return status.collectives;
    return (part_.collective == schedule::Collective::send ? status.sends : status.receives)[part_.root];
  }

  WEFT_DEVICE CallId id_for_sending(int peer) const {
    return {sequence, work.arguments, is_uneven() ? part_.uneven[peer].send_count : work.bytes};
  }
  WEFT_DEVICE CallId id_for_receiving(int peer) const {
    return {sequence, work.arguments, is_uneven() ? part_.uneven[peer].recv_count : work.bytes};
  }

  // Ranks know nothing of each other's blocks in an AlltoAllv, so its rounds are dealt out to the channels.
  WEFT_DEVICE schedule::Index first() const { return {is_uneven() ? static_cast<size_t>(channel) : 0, 0}; }
  WEFT_DEVICE schedule::Index after(schedule::Index at) const {
    schedule::Index next = schedule::after(at, extent_);
    if (is_uneven() && next.phase == 0) next.round += part_.channels - 1;
    return next;
  }
  WEFT_DEVICE bool has_step(schedule::Index at) const { return at.round < extent_.rounds; }

  WEFT_DEVICE schedule::Step step(schedule::Index at) const {
    if (!is_transfer() || part_.root != rank) return schedule::step(part_, rank, at);
    return schedule::one_shot::keep(schedule::piece_of_round(part_.count, part_.slice, at.round), 0, 0);
  }

  // The rounds after the last fold in the bias, a slice in each.
  WEFT_DEVICE schedule::Range biased(schedule::Index at) const {
    if (work.bias == nullptr) return {};
    return schedule::piece(part_.count, part_.slice, at.round - extent_.rounds);
  }

  WEFT_DEVICE std::byte* address(schedule::Place place) const {
    using schedule::Buffer;
    if (!place) return nullptr;
    if (place.buffer == Buffer::scratch) {
      return work.rank->scratch + channel * schedule::kScratchSlices * slot_bytes +
             place.offset * element_bytes;
    }
    // The schedule takes the parts of a buffer's blocks to lie side by side.
    const size_t between_parts = work.shape.count - part_.count;
    const size_t block = between_parts == 0 || place.offset < part_.count ? 0 : place.offset / part_.count;
    // No schedule has the input as a target.
    std::byte* const buffer =
        place.buffer == Buffer::input ? const_cast<std::byte*>(work.input) : work.output;
    return buffer + (start_ + place.offset + block * between_parts) * element_bytes;
  }

  // A part is flagged or fenced as a whole, because only fenced messages can tell a lender that its loan has
  // been read. In an AlltoAllv no message has to.
  WEFT_DEVICE bool is_flagged(uint32_t message_bytes) const {
    return message_bytes <= kFlaggedBytes && (is_small() || is_uneven());
  }

  // The registered buffer that the place is in, or 0 if it is not to be lent.
  WEFT_DEVICE uint16_t region(schedule::Place place) const {
    const bool may_lend = part_.protocol == schedule::Protocol::simple && !is_small();
    if (!may_lend || place.buffer == schedule::Buffer::scratch) return 0;
    return place.buffer == schedule::Buffer::input ? work.input_region : work.output_region;
  }

  Work work;
  int rank;
  int channel;
  uint32_t slot_bytes;
  uint32_t element_bytes;
  uint32_t sequence;
  uint64_t unit_scale;

 private:
  // Parts begin at multiples of this, so that they are aligned as their buffer is.
  static constexpr size_t kPartGrain = 128;

  WEFT_DEVICE Counters& counters(int peer) const {
    return counters_[link_index(is_transfer(), peer) * channels_];
  }
  WEFT_DEVICE bool is_uneven() const { return part_.uneven != nullptr; }
  WEFT_DEVICE bool is_small() const {
    return part_.protocol == schedule::Protocol::ll || part_.count * element_bytes <= kFlaggedBytes;
  }

  WEFT_DEVICE void learn_type() {
    element_bytes = 1;
    unit_scale = 0;
    if (!schedule::reduces(work.shape.collective)) return;
    with_format(work.type, [&](auto format) {
      using Bits = typename decltype(format)::Bits;
      element_bytes = sizeof(Bits);
      unit_scale = to_scalar(static_cast<typename decltype(format)::Value>(1));
      if (work.late_scale == nullptr) return;
      const uint64_t bits = load_bytes(static_cast<const std::byte*>(work.late_scale), sizeof(Bits));
      work.scale = to_scalar(format.widen(static_cast<Bits>(bits)));
    });
  }

  WEFT_DEVICE void take_part() {
    part_ = work.shape;
    start_ = 0;
    if (part_.channels > 1 && !is_uneven()) {
      const size_t size = schedule::pieces(part_.count, kPartGrain * part_.channels) * kPartGrain;
      const schedule::Range range = schedule::piece(part_.count, size, channel);
      start_ = range.offset;
      part_.count = range.count;
    }
    // An empty Send is still one message.
    const bool has_steps = part_.count > 0 || is_uneven() || (is_transfer() && channel == 0);
    extent_ = has_steps ? schedule::extent(part_, rank) : schedule::Extent();
  }

  schedule::Shape part_;  // The call's shape, with the count of this part.
  size_t start_;
  schedule::Extent extent_;
  const Link* links_;
  Counters* counters_;
  int channels_;
};

}  // namespace weft::gpu::kernel
