#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/element.h"
#include "base/error.h"
#include "base/waiter.h"

namespace weft::link {

// Collectives and point-to-point calls have a link each, so that neither can hold up the other.
enum class Lane : uint8_t { collective, point_to_point, one_sided };
inline constexpr int kLanes = 2;  // That an engine drives. Puts and signals have a driver of their own.
inline constexpr int kAllLanes = 3;

// In bytes. Memory that two ranks share counts half for each.
struct MemoryUse {
  uint64_t suspendable = 0;
  uint64_t persistent = 0;
};

// A link also breaks when the peer has failed for another rank's fault. The control channel knows whose, and
// gets this long to say so.
inline constexpr std::chrono::milliseconds kTimeForAVerdict{300};

// An error whose cause the control thread is about to name better, such as a peer that takes back a buffer
// because a third rank has died. It stands only if no such verdict comes.
struct Symptom : Error {
  using Error::Error;
};

// Says which call a message belongs to. The receiver compares it with its own.
struct CallId {
  uint32_t sequence = 0;
  uint32_t arguments = 0;  // Collective, algorithm, type, operator and root.
  uint64_t bytes = 0;      // Where a collective can be steered, a Volume.

  bool operator==(const CallId&) const = default;
};

// A call's size, and how it is cut into messages. A plain size below 1 TiB is a Volume with one channel.
struct Volume {
  uint64_t bytes : 40;
  uint64_t further_chunk_units : 16;  // Beyond the first, as for channels.
  uint64_t protocol : 2;
  uint64_t further_channels : 6;
};

struct Header {
  CallId call;
  Scalar scale{};  // In a scaled sum, what the receiver multiplies this message by.
};

struct Incoming {
  const Header* header = nullptr;   // Null if nothing has come.
  const std::byte* data = nullptr;  // Null if a message of another call cannot be read.
};

// Where a peer can read a message that is not copied for it.
struct Loan {
  // The sender's own buffer for what goes to several peers. Each message there outlasts kLinkDepth loans.
  static constexpr uint64_t kOutbox = 0;

  static constexpr uint64_t kAnywhere = UINT64_MAX;  // For a link that sends in place.

  uint64_t region = kOutbox;  // Or a registered one that the peer has accepted.
  uint64_t offset = 0;
};

// How a link's larger messages have flowed lately, which decides whose cache its memory is in.
enum class Traffic : uint8_t { unknown, exchange, one_way };

// An ordered stream of messages each way between two ranks, which holds at least schedule::kLinkDepth of
// them. Nothing blocks. Both ends know a message's size from their schedules. One thread uses a link at a
// time.
class Link {
 public:
  virtual ~Link() = default;

  // The oldest message, which stays until it is consumed.
  virtual Incoming peek(size_t bytes) = 0;
  virtual void consume() = 0;

  // Room for the next message, or null if the link is full. Asking again gives room for the same message.
  virtual std::byte* claim(size_t bytes) = 0;

  // Sends what was written to the room. Returns whether the link is settled.
  virtual bool post(const Header& header, size_t bytes) = 0;

  // Moves posted messages along. True once none of them needs this rank or its memory any more.
  virtual bool settle() = 0;

  // Asks the peer to ring the doorbell at its next move.
  virtual Waiter::Wake ask_to_be_woken() { return Waiter::Wake::polled; }

  // Like claim, but the room is the peeked message itself, whose lines the reader is about to have in its
  // cache. Null if that cannot be. Consume before posting.
  virtual std::byte* claim_peeked() { return nullptr; }

  // Starts to bring the room for a next message of this size into this core's cache.
  virtual void prefetch_room(size_t /*bytes*/) {}

  virtual Traffic traffic() const { return Traffic::unknown; }

  // Announces the next message that will be peeked. False if too many are announced: try again later. A call
  // announces all its messages or none.
  virtual bool expect(const CallId& /*call*/, size_t /*bytes*/) { return true; }

  // Where the next message may be received, if it has that size. True if the link will use the room, until
  // the message is consumed or the link abandoned.
  virtual bool offer_room(std::span<std::byte> /*room*/) { return false; }

  virtual bool takes_loans() const { return false; }  // Of the outbox and of registered regions.
  virtual bool sends_in_place(size_t /*bytes*/) const { return false; }

  // Like claim and post, for a loan; at most kLinkDepth are unread at a time. Outside the outbox, the data
  // must stay as it is until the link is settled or abandoned.
  virtual bool claim_loan() { return false; }
  virtual void lend(const Header& /*header*/, Loan /*loan*/, std::span<const std::byte> /*data*/) {}

  // Takes back all loans and rooms: the peer fails rather than use what it reads from now on.
  virtual void abandon() noexcept {}
};

}  // namespace weft::link
