// What kernels and host code share. A pointer here is one that the device can use, and all memory starts out
// as zeros. A channel is a thread block: it moves its own part of a call over its own part of each link, and
// waits only for the same channel of other ranks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "schedule/step.h"

namespace weft::gpu {

inline constexpr int kMostRanks = 256;
inline constexpr int kMostChannels = 64;
inline constexpr int kMostRegions = 64;  // Registered buffers that peers can read, numbered from 1.
inline constexpr int kDepth = schedule::kLinkDepth;

// Messages.

// Laid out like link::CallId. The kernel counts the sequence number, so that a replayed graph counts on.
struct CallId {
  uint32_t sequence;
  uint32_t arguments;
  uint64_t bytes;
};

// Where a message's payload is.
enum class Carriage : uint16_t {
  slot,
  flagged,  // In the cell, behind the header.
  loan,     // In the sender's registered buffer.
};

struct Header {
  CallId call;
  uint64_t scale;    // In a scaled sum, the Scalar that the receiver multiplies the payload by.
  uint64_t address;  // Of a loan, as the sender sees it.
  uint32_t bytes;    // Of the payload.
  Carriage carriage;
  uint16_t region;  // Of a loan.
};

// Four bytes of data under their message's flag. It is written and read whole, so it needs no fence.
using Line = uint64_t;

// Each direction of a channel of a link numbers its messages from 0. Message n uses cell and slot n % kDepth.
constexpr uint32_t flag_of(uint64_t message) { return static_cast<uint32_t>(message + 1); }
constexpr Line make_line(uint32_t data, uint32_t flag) { return uint64_t{flag} << 32 | data; }
constexpr uint32_t flag_in(Line line) { return static_cast<uint32_t>(line >> 32); }
constexpr uint32_t data_in(Line line) { return static_cast<uint32_t>(line); }

inline constexpr size_t kHeaderLines = sizeof(Header) / sizeof(uint32_t);
inline constexpr size_t kFlaggedBytes = 8 << 10;

// A message has come when all the header's lines bear its flag. Unless the payload is flagged too, the first
// line releases it.
struct Cell {
  alignas(128) Line header[kHeaderLines];
  alignas(128) Line payload[kFlaggedBytes / sizeof(uint32_t)];
};

// What one channel of a link is told by the other end, which is its only writer.
struct Mailbox {
  Cell cells[kDepth];
  alignas(128) uint64_t consumed;  // How many of our messages it is done with. We may be kDepth ahead.
  uint64_t abandoned;              // Not 0 once it has given up a call, and with that its loans.
  uint64_t awaited;  // Over a `slots_only` link: 1 + the number of the last message that it had to wait for.
};

// Links.

// One rank's end of a link. The other end is a kernel or, across a network, a host thread. The host fills
// it in before the first launch that needs it, and later changes only `accepted_regions` and `shifts`.
struct Link {
  Mailbox* own;          // One for each channel, in Memory::shared or Memory::pinned.
  Mailbox* peers;        // The other end's `own`.
  std::byte* own_slots;  // See slot_offset. Aligned to 16 bytes.
  std::byte* peers_slots;
  uint64_t accepted_regions;  // Bit r is set if the peer can read our region r.
  const int64_t* shifts;      // For each of the peer's regions, our address less its. Null if all are 0.
                              // In Memory::shared or Memory::pinned, as a running kernel must see it change.
  bool slots_only;            // The other end takes no flagged payloads.
};

// The slots of a link's end take slot_offset(slot_bytes, channels, 0) bytes.
constexpr size_t slot_offset(size_t slot_bytes, int channel, uint64_t message) {
  return (static_cast<size_t>(channel) * kDepth + message % kDepth) * slot_bytes;
}

// How far one channel of a link has got. Only kernels use it.
struct Counters {
  uint64_t sent, received;   // Messages.
  uint64_t lent;             // What `sent` was after the last loan.
  uint32_t sends, receives;  // Calls, on the point-to-point lane.
};

// Ranks.

enum class Fault : uint32_t {
  none,
  aborted,    // A wait saw Status::abort.
  mismatch,   // The peer's message belongs to another call.
  timeout,    // No step for Rank::timeout_ticks.
  abandoned,  // The peer gave up while its buffer was being read.
};

// The calls of one strand that channel 0 has begun and completed. They wrap around.
struct Progress {
  uint32_t begun, completed;
  CallId awaited;  // The last in which it had to wait for a while.
};

// A message whose call differed from ours in bits that are not significant.
struct Quirk {
  uint32_t found;  // It releases the rest.
  int32_t peer;
  CallId ours;
  CallId theirs;
};

// In Memory::pinned. After a fault, all of the rank's work ends where it is, also in later launches.
struct Status {
  alignas(128) uint32_t abort;  // Raised by the host. Every wait reads it.
  alignas(128) Fault fault;     // The first one. It releases the fields below.
  int32_t peer;
  CallId ours;
  CallId theirs;  // For a mismatch.
  Quirk quirk;    // The first one.
  alignas(128) Progress collectives;
  Progress sends[kMostRanks];  // By peer. A Send to the rank itself counts only here.
  Progress receives[kMostRanks];
  // See Handoff. The first releases the ticket, and only the host writes the last.
  alignas(128) uint32_t handed_over;
  uint64_t ticket;
  alignas(128) uint32_t served;
};

// One rank of one communicator, in Memory::device. The launches that name it must run one after another.
struct Rank {
  int32_t rank;
  int32_t ranks;
  int32_t channels;        // That each link has.
  uint32_t slot_bytes;     // A multiple of 1 KiB.
  uint64_t timeout_ticks;  // 0 for none.
  Status* status;
  Link* links;         // See link_index.
  Counters* counters;  // `channels` for each link.
  std::byte* scratch;  // For each channel, schedule::kScratchSlices slots.

  // Only kernels use these.
  uint32_t failed;
  uint32_t found_quirk;
  uint32_t collectives[kMostChannels];  // That each channel has had a part in. Channel 0 has one in all.
};

// Of 2 * ranks. The lane is numbered as link::Lane.
constexpr int link_index(int lane, int peer) { return 2 * peer + lane; }

// Launches.

// Numbered as host::Combine.
enum class Combine : uint8_t { sum, product, max, min, scaled_sum };

// When a channel began and ended a call, in the device's ticks. Neither is 0, and `end` releases both.
struct Stamps {
  uint64_t begin, end;
};

// One call of one rank. A Send to the rank itself copies `input` to `output`, and has no Recv.
struct Work {
  // A call that reduces nothing counts in bytes. A slice fits in a slot. `channels` is from 1 to
  // Rank::channels, and the same on all ranks of the call. A collective with a count of 0 only takes its
  // sequence number. `uneven` must last as long as Launch::more, and so must `hierarchy` and its tables.
  schedule::Shape shape;
  Rank* rank = nullptr;
  const std::byte* input = nullptr;
  std::byte* output = nullptr;
  Stamps* stamps = nullptr;  // Null, or one for each of its channels in Memory::pinned.

  uint32_t arguments = 0;      // For its CallId.
  uint32_t significant = ~0U;  // The bits of `arguments` that peers must agree on.
  uint64_t bytes = 0;          // For its CallId. AlltoAllv puts in each block's own.

  uint64_t scale = 0;                // For a scaled sum, the Scalar for this rank's input.
  const void* late_scale = nullptr;  // Or an element that holds it when the call runs.
  const std::byte* bias = nullptr;   // Folded into the output at the end.
  uint32_t divisor = 1;              // Of a final sum.
  uint32_t next = 0;                 // The index of the work that follows in its strand, or 0.
  uint8_t type = 0;                  // An ncclDataType_t, if the call reduces.
  Combine combine = Combine::sum;
  uint8_t input_region = 0;  // Not 0 if peers may read the buffer in place.
  uint8_t output_region = 0;
};

// Puts work of the host in a stream's order. One launch hands it over, and a later one waits until it is
// served.
struct Handoff {
  Status* status = nullptr;
  uint64_t ticket = 0;  // Tells the host which work it is. 0 in the launch that waits.
};

inline constexpr uint32_t kGpuThreads = 512;  // Of a block.
inline constexpr uint32_t kInlineWorks = 16;
inline constexpr uint32_t kMostStrandsOfTeam = 2 * kMostRanks + 1;

// A group's calls on one device, for any number of ranks and communicators. They form strands: a rank's
// collectives are one, and so are its Sends to one peer, and its Recvs from one. A strand runs in order, and
// all strands advance together. A team is a block for each channel, and strand s belongs to team s % teams.
// The blocks of all launches that wait for each other must fit on their devices at once: see
// DeviceInfo::resident_blocks.
struct Launch {
  uint32_t strands = 0;   // The works from 0 to here each begin one.
  uint32_t channels = 1;  // The most that a work has.
  uint32_t teams = 1;
  // The works after the inline ones, in Memory::pinned or Memory::device. They must last until the kernel has
  // ended or, if it was captured, until the graph is gone.
  const Work* more = nullptr;
  Handoff handoff;  // In place of any strands.
  Work works[kInlineWorks];
};
static_assert(sizeof(Launch) <= 4096, "the limit on a kernel's arguments");

}  // namespace weft::gpu
