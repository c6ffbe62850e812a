#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "base/doorbell.h"
#include "base/memory.h"
#include "link/link.h"
#include "schedule/step.h"

namespace weft::link {

// A link through memory that both ranks map.
//
// A message is a cell, which holds the header and a small payload, and for a larger one also a slot. Each
// cell names the one that the next message will come in. Cells and slots are tokens, owned by one side at a
// time:
// - A home token goes back to its side once read. These guarantee the link's depth.
// - A floating token stays with whoever read it last, and is preferred. Its lines are in that rank's cache
//   already, so in an exchange every line crosses between the cores once per message instead of twice, and
//   no credits are needed.
class ShmLink final : public Link {
 public:
  struct Peer {
    std::string name;
    std::shared_ptr<const Mapping> outbox;
    std::shared_ptr<const Doorbell> doorbell;
    // The peer's region of that number, or null.
    std::function<std::shared_ptr<const Mapping>(uint64_t)> find_region;
  };

  static constexpr size_t kCellPayloadBytes = 480;

  static size_t bytes_needed(size_t message_bytes);

  // Asks for each side's incoming slots on its own NUMA node, and for the rest on both.
  static void place(const Mapping& memory, size_t message_bytes, std::array<int, 2> nodes);

  // `memory` is all zero at first. One rank is side 0 and the other side 1.
  ShmLink(std::shared_ptr<const Mapping> memory, size_t message_bytes, int side, Peer peer);

  Incoming peek(size_t bytes) override;
  void consume() override;
  std::byte* claim(size_t bytes) override;
  bool post(const Header& header, size_t bytes) override;
  bool settle() override;
  Waiter::Wake ask_to_be_woken() override;
  std::byte* claim_peeked() override;
  void prefetch_room(size_t bytes) override;
  Traffic traffic() const override {
    return unanswered_ < kOneWayAfter ? Traffic::exchange : Traffic::one_way;
  }
  bool takes_loans() const override { return true; }
  bool claim_loan() override;
  void lend(const Header& header, Loan loan, std::span<const std::byte> data) override;
  void abandon() noexcept override;

 private:
  struct Cell;
  struct Side;
  struct Shared;

  static constexpr uint8_t kInCell = 0xff;
  static constexpr uint8_t kOnLoan = 0xfe;
  static constexpr uint64_t kOneWayAfter = 4;

  std::byte* slot(unsigned token) const;

  bool owns(uint64_t tokens);
  void open(const Cell& cell, uint64_t stamp, size_t bytes);
  const std::byte* find_loan(const Cell& cell, size_t bytes);
  void publish(const Header& header, uint8_t payload);
  void wake_peer();

  Shared* shared_;
  Side* ours_;
  Side* theirs_;
  std::byte* slots_;
  size_t message_bytes_;

  uint64_t owned_;  // Without the cell that is promised for the next message.
  uint64_t returns_seen_ = 0;
  uint64_t returns_made_ = 0;
  uint64_t send_stamp_;
  uint64_t receive_stamp_;
  uint8_t send_cell_;
  uint8_t receive_cell_;
  uint8_t claimed_ = kInCell;
  uint8_t last_read_slot_ = 0;
  uint16_t last_cell_bytes_ = 0;  // Written to the latest cell, with its header.
  bool just_posted_ = false;
  uint64_t unanswered_ = 0;  // Slots and loans sent since one was last received.

  Incoming peeked_;
  uint8_t peeked_payload_ = kInCell;
  uint8_t peeked_next_ = 0;

  std::shared_ptr<const Mapping> peeked_region_;

  uint64_t loans_made_ = 0;
  uint64_t loans_awaited_ = 0;  // Up to the last one of a registered region.
  uint64_t loans_ended_ = 0;    // As far as this side has seen.
  uint64_t loans_read_ = 0;

  Peer peer_;
  std::shared_ptr<const Mapping> memory_;
};

}  // namespace weft::link
