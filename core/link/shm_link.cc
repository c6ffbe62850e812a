#include "link/shm_link.h"

#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/machine.h"

namespace weft::link {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kCellBytes = 512;
constexpr size_t kCellHeaderBytes = 32;

// Tokens are bits of one word: side 0's home tokens, side 1's, then the floating ones, first cells, then
// slots.
struct Pool {
  unsigned first, home, floating;

  static constexpr uint64_t bits(unsigned from, unsigned count) {
    return ((uint64_t{1} << count) - 1) << from;
  }
  constexpr unsigned size() const { return 2 * home + floating; }
  constexpr uint64_t all() const { return bits(first, size()); }
  constexpr uint64_t floaters() const { return bits(first + 2 * home, floating); }
  constexpr unsigned first_home(int side) const { return first + side * home; }
  constexpr uint64_t at_start(int side) const {
    return bits(first_home(side), home) | bits(first + 2 * home + side * floating / 2, floating / 2);
  }
  constexpr uint8_t pick(uint64_t owned) const {
    return std::countr_zero((owned & floaters()) != 0 ? owned & floaters() : owned & all());
  }
};
constexpr Pool kCells{0, 20, 8};
constexpr Pool kSlots{kCells.size(), schedule::kLinkDepth, 4};
static_assert(kCells.size() + kSlots.size() <= 64 && kCells.home > schedule::kLinkDepth);

constexpr uint64_t bit(unsigned token) { return uint64_t{1} << token; }

// A stamp holds, from the top: the message's number, its direction, the next cell and where the payload is.
constexpr uint64_t kStampDirection = 1 << 16;
constexpr uint64_t kStampStep = 1 << 17;
constexpr uint64_t kStampTokens = kStampDirection - 1;

}  // namespace

struct ShmLink::Cell {
  std::atomic<uint64_t> stamp;
  Header header;
  std::array<std::byte, kCellPayloadBytes> payload;
};

// Each group has a pair of lines to itself, since processors fetch lines in pairs.
struct ShmLink::Side {
  alignas(2 *
          kCacheLine) std::atomic<uint64_t> returns;  // A home token's bit flips each time it is handed back.
  alignas(2 * kCacheLine) std::atomic<uint64_t> loans_read;
  alignas(2 * kCacheLine) std::atomic<bool> asleep;
  std::atomic<bool> abandoned;
};

struct alignas(kPage) ShmLink::Shared {
  std::array<Cell, kCells.size()> cells;
  std::array<Side, 2> sides;
};

size_t ShmLink::bytes_needed(size_t message_bytes) {
  static_assert(sizeof(Cell) == kCellBytes);
  return sizeof(Shared) + kSlots.size() * message_bytes;
}

void ShmLink::place(const Mapping& memory, size_t message_bytes, std::array<int, 2> nodes) {
  const std::span all(memory.data(), memory.size());
  prefer_numa_nodes(all, nodes[0], nodes[1]);
  const size_t home_bytes = kSlots.home * message_bytes;
  if (nodes[0] == nodes[1]) return;
  for (const int sender : {0, 1}) {
    const int receivers = nodes[1 - sender];
    prefer_numa_nodes(all.subspan(sizeof(Shared) + sender * home_bytes, home_bytes), receivers, receivers);
  }
}

ShmLink::ShmLink(std::shared_ptr<const Mapping> memory, size_t message_bytes, int side, Peer peer)
    : shared_(reinterpret_cast<Shared*>(memory->data())),
      ours_(&shared_->sides[side]),
      theirs_(&shared_->sides[1 - side]),
      slots_(memory->data() + sizeof(Shared)),
      message_bytes_(message_bytes),
      owned_((kCells.at_start(side) | kSlots.at_start(side)) & ~bit(kCells.first_home(side))),
      send_stamp_(kStampStep + side * kStampDirection),
      receive_stamp_(kStampStep + (1 - side) * kStampDirection),
      send_cell_(kCells.first_home(side)),
      receive_cell_(kCells.first_home(1 - side)),
      peer_(std::move(peer)),
      memory_(std::move(memory)) {}

std::byte* ShmLink::slot(unsigned token) const { return slots_ + (token - kSlots.first) * message_bytes_; }

// The peer's word is read only when needed, so that it usually stays in the peer's cache.
bool ShmLink::owns(uint64_t tokens) {
  if ((owned_ & tokens) != 0) return true;
  const uint64_t returns = theirs_->returns.load(std::memory_order_acquire);
  owned_ |= returns ^ returns_seen_;
  returns_seen_ = returns;
  return (owned_ & tokens) != 0;
}

std::byte* ShmLink::claim(size_t bytes) {
  if (!owns(kCells.all())) return nullptr;
  if (bytes <= kCellPayloadBytes) {
    claimed_ = kInCell;
    return shared_->cells[send_cell_].payload.data();
  }
  if (!owns(kSlots.all())) return nullptr;
  claimed_ = (owned_ & kSlots.floaters() & bit(last_read_slot_)) != 0 ? last_read_slot_ : kSlots.pick(owned_);
  return slot(claimed_);
}

std::byte* ShmLink::claim_peeked() {
  if (peeked_payload_ >= kOnLoan || (bit(peeked_payload_) & kSlots.floaters()) == 0) return nullptr;
  if (!owns(kCells.all())) return nullptr;
  claimed_ = peeked_payload_;
  return slot(claimed_);
}

void ShmLink::prefetch_room(size_t bytes) {
  if (owns(kSlots.all())) prefetch_to_write(slot(kSlots.pick(owned_)), bytes);
}

bool ShmLink::post(const Header& header, size_t bytes) {
  if (claimed_ != kInCell) owned_ &= ~bit(claimed_);
  last_cell_bytes_ = kCellHeaderBytes + (claimed_ == kInCell ? bytes : 0);
  just_posted_ = bytes > kCacheLine - kCellHeaderBytes;
  publish(header, claimed_);
  return true;
}

bool ShmLink::claim_loan() {
  if (loans_made_ - loans_ended_ >= schedule::kLinkDepth)
    loans_ended_ = theirs_->loans_read.load(std::memory_order_acquire);
  return loans_made_ - loans_ended_ < schedule::kLinkDepth && owns(kCells.all());
}

void ShmLink::lend(const Header& header, Loan loan, std::span<const std::byte> /*data*/) {
  ++loans_made_;
  if (loan.region != Loan::kOutbox) loans_awaited_ = loans_made_;
  std::memcpy(shared_->cells[send_cell_].payload.data(), &loan, sizeof loan);
  publish(header, kOnLoan);
}

void ShmLink::publish(const Header& header, uint8_t payload) {
  Cell& cell = shared_->cells[send_cell_];
  send_cell_ = kCells.pick(owned_);
  owned_ &= ~bit(send_cell_);
  cell.header = header;
  if (payload != kInCell) ++unanswered_;
  cell.stamp.store(send_stamp_ | send_cell_ << 8 | payload, std::memory_order_release);
  send_stamp_ += kStampStep;
  wake_peer();
}

void ShmLink::wake_peer() {
  if (!theirs_->asleep.load(std::memory_order_relaxed)) [[likely]] {
    return;
  }
  theirs_->asleep.store(false);
  peer_.doorbell->ring();
}

Waiter::Wake ShmLink::ask_to_be_woken() {
  return ours_->asleep.exchange(true) ? Waiter::Wake::rung : Waiter::Wake::just_asked;
}

Incoming ShmLink::peek(size_t bytes) {
  if (peeked_.header != nullptr) return peeked_;
  // A peer in step with us is writing its message now, and each line that we look at it must take back.
  if (std::exchange(just_posted_, false)) relax();
  const Cell& cell = shared_->cells[receive_cell_];
  const uint64_t stamp = cell.stamp.load(std::memory_order_acquire);
  // Polling all of a small message's lines brings them with the stamp, as a flag in each line would.
  if (bytes <= kCellPayloadBytes) {
    for (size_t line = kCacheLine; line < kCellHeaderBytes + bytes; line += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const std::byte*>(&cell) + line);
    }
  }
  if ((stamp & ~kStampTokens) == receive_stamp_) open(cell, stamp, bytes);
  return peeked_;
}

void ShmLink::open(const Cell& cell, uint64_t stamp, size_t bytes) {
  peeked_payload_ = static_cast<uint8_t>(stamp);
  peeked_next_ = static_cast<uint8_t>(stamp >> 8);
  const bool in_slot = peeked_payload_ < kOnLoan;
  if (peeked_next_ >= kCells.size() || (in_slot && peeked_payload_ - kSlots.first >= kSlots.size())) {
    fail(ncclInternalError, "the memory shared with {} has been overwritten", peer_.name);
  }
  peeked_ = {&cell.header, in_slot                      ? slot(peeked_payload_)
                           : peeked_payload_ == kOnLoan ? find_loan(cell, bytes)
                                                        : cell.payload.data()};
}

// Null if `bytes` do not fit there. They then differ from the sender's, which the header will show.
const std::byte* ShmLink::find_loan(const Cell& cell, size_t bytes) {
  Loan loan;
  std::memcpy(&loan, cell.payload.data(), sizeof loan);
  const Mapping* region = peer_.outbox.get();
  if (loan.region != Loan::kOutbox) region = (peeked_region_ = peer_.find_region(loan.region)).get();
  if (region == nullptr)
    fail(ncclInvalidUsage, "{} deregistered a buffer that a call was still using", peer_.name);
  return loan.offset < region->size() && bytes <= region->size() - loan.offset ? region->data() + loan.offset
                                                                               : nullptr;
}

bool ShmLink::settle() {
  if (loans_ended_ < loans_awaited_) loans_ended_ = theirs_->loans_read.load(std::memory_order_acquire);
  return loans_ended_ >= loans_awaited_;
}

void ShmLink::consume() {
  uint64_t tokens = bit(receive_cell_);
  if (peeked_payload_ != kInCell) unanswered_ = 0;
  if (peeked_payload_ < kOnLoan) {
    tokens |= bit(last_read_slot_ = peeked_payload_);
  } else if (peeked_payload_ == kOnLoan) {
    std::atomic_thread_fence(std::memory_order_acquire);
    if (peeked_region_ && theirs_->abandoned.load())
      throw Symptom(ncclRemoteError, peer_.name + " gave up the call while its buffer was read");
    peeked_region_.reset();
    ours_->loans_read.store(++loans_read_, std::memory_order_release);
  }
  constexpr uint64_t kFloaters = kCells.floaters() | kSlots.floaters();
  owned_ |= tokens & kFloaters;
  if ((tokens & ~kFloaters) != 0)
    ours_->returns.store(returns_made_ ^= tokens & ~kFloaters, std::memory_order_release);
  receive_cell_ = peeked_next_;
  receive_stamp_ += kStampStep;
  // In an exchange, the next message is most likely like the last, and nobody is looking for it yet.
  prefetch_to_write(reinterpret_cast<const std::byte*>(&shared_->cells[send_cell_]),
                    std::exchange(last_cell_bytes_, 0));
  peeked_ = {};
  peeked_payload_ = kInCell;
  wake_peer();
}

void ShmLink::abandon() noexcept { ours_->abandoned.store(true); }

}  // namespace weft::link
