#include "link/shm_link.h"

#include <sys/uio.h>

#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"

namespace weft::link {
namespace {

constexpr size_t kLine = 64;
constexpr size_t kPage = 4096;
constexpr size_t kCellBytes = 512;
constexpr size_t kCellHeaderBytes = 32;
constexpr size_t kCellPayloadBytes = kCellBytes - kCellHeaderBytes;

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
  alignas(2 * kLine) std::atomic<uint64_t> returns;  // A home token's bit flips each time it is handed back.
  alignas(2 * kLine) std::atomic<uint64_t> loans_read;
  std::atomic<uint64_t> loans_refused;  // Up to and including the one that this side could not read.
  std::atomic<uint64_t> loans_repaid;   // Likewise, the one that it has copied to its spare slot.
  alignas(2 * kLine) std::atomic<bool> asleep;
  std::atomic<bool> abandoned;
};

struct alignas(kPage) ShmLink::Shared {
  std::array<Cell, kCells.size()> cells;
  std::array<Side, 2> sides;
};

size_t ShmLink::bytes_needed(size_t message_bytes) {
  static_assert(sizeof(Cell) == kCellBytes);
  return sizeof(Shared) + (kSlots.size() + 2) * message_bytes;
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
      side_(side),
      owned_((kCells.at_start(side) | kSlots.at_start(side)) & ~bit(kCells.first_home(side))),
      send_stamp_(kStampStep + side * kStampDirection),
      receive_stamp_(kStampStep + (1 - side) * kStampDirection),
      send_cell_(kCells.first_home(side)),
      receive_cell_(kCells.first_home(1 - side)),
      peer_(std::move(peer)),
      memory_(std::move(memory)) {}

std::byte* ShmLink::slot(unsigned token) const { return slots_ + (token - kSlots.first) * message_bytes_; }

std::byte* ShmLink::spare_slot(int side) const { return slot(kSlots.first + kSlots.size() + side); }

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

bool ShmLink::post(const Header& header, size_t /*bytes*/) {
  if (claimed_ != kInCell) owned_ &= ~bit(claimed_);
  publish(header, claimed_);
  return true;
}

void ShmLink::lend(const Header& header, std::span<const std::byte> data, Loan loan) {
  loans_[loans_made_++ % loans_.size()] = data;
  std::memcpy(shared_->cells[send_cell_].payload.data(), &loan, sizeof loan);
  publish(header, kOnLoan);
}

void ShmLink::publish(const Header& header, uint8_t payload) {
  Cell& cell = shared_->cells[send_cell_];
  send_cell_ = kCells.pick(owned_);
  owned_ &= ~bit(send_cell_);
  cell.header = header;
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
  const Cell& cell = shared_->cells[receive_cell_];
  if (awaiting_repayment_) [[unlikely]] {
    if (theirs_->loans_repaid.load(std::memory_order_acquire) <= loans_read_) return {};
    awaiting_repayment_ = false;
    return peeked_ = {&cell.header, spare_slot(1 - side_)};
  }
  const uint64_t stamp = cell.stamp.load(std::memory_order_acquire);
  // Polling all of a small message's lines brings them with the stamp, as a flag in each line would.
  if (bytes <= kCellPayloadBytes) {
    for (size_t line = kLine; line < kCellHeaderBytes + bytes; line += kLine) {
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
  peeked_ = {&cell.header, in_slot ? slot(peeked_payload_) : cell.payload.data()};
  if (peeked_payload_ != kOnLoan) return;

  Loan loan;
  std::memcpy(&loan, cell.payload.data(), sizeof loan);
  peeked_region_ = loan.region != 0 ? peer_.find_region(loan.region) : nullptr;
  const size_t size = peeked_region_ ? peeked_region_->size() : 0;
  if (loan.region == 0) {
    peeked_.data = nullptr;
  } else if (loan.address < size && bytes <= size - loan.address) {
    peeked_.data = peeked_region_->data() + loan.address;
  } else {
    refuse_loan();
  }
}

bool ShmLink::fetch(std::span<std::byte> destination) {
  Loan loan;
  std::memcpy(&loan, shared_->cells[receive_cell_].payload.data(), sizeof loan);
  const iovec to{destination.data(), destination.size()};
  const iovec from{reinterpret_cast<void*>(loan.address), destination.size()};
  if (process_vm_readv(peer_.pid, &to, 1, &from, 1, 0) == static_cast<ssize_t>(destination.size()))
    return true;
  refuse_loan();
  return false;
}

void ShmLink::refuse_loan() {
  peeked_ = {};
  awaiting_repayment_ = true;
  ours_->loans_refused.store(loans_read_ + 1, std::memory_order_release);
  wake_peer();
}

bool ShmLink::settle() {
  if (const uint64_t refused = theirs_->loans_refused.load(std::memory_order_acquire);
      refused > loans_repaid_) {
    if (takes_loans()) log::info(NCCL_SHM, "{} cannot read this rank's memory; copying instead", peer_.name);
    const std::span<const std::byte> data = loans_[(refused - 1) % loans_.size()];
    std::memcpy(spare_slot(side_), data.data(), data.size());
    ours_->loans_repaid.store(loans_repaid_ = refused, std::memory_order_release);
    wake_peer();
  }
  return theirs_->loans_read.load(std::memory_order_acquire) == loans_made_;
}

void ShmLink::consume() {
  uint64_t tokens = bit(receive_cell_);
  if (peeked_payload_ < kOnLoan) {
    tokens |= bit(last_read_slot_ = peeked_payload_);
  } else if (peeked_payload_ == kOnLoan) {
    std::atomic_thread_fence(std::memory_order_acquire);
    if (theirs_->abandoned.load())
      fail(ncclRemoteError, "{} gave up the call while its buffer was read", peer_.name);
    peeked_region_.reset();
    ours_->loans_read.store(++loans_read_, std::memory_order_release);
  }
  constexpr uint64_t kFloaters = kCells.floaters() | kSlots.floaters();
  owned_ |= tokens & kFloaters;
  if ((tokens & ~kFloaters) != 0)
    ours_->returns.store(returns_made_ ^= tokens & ~kFloaters, std::memory_order_release);
  receive_cell_ = peeked_next_;
  receive_stamp_ += kStampStep;
  peeked_ = {};
  peeked_payload_ = kInCell;
  wake_peer();
}

void ShmLink::abandon() noexcept { ours_->abandoned.store(true); }

}  // namespace weft::link
