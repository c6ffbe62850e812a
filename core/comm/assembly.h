#pragma once

#include <map>

#include "bootstrap/mesh.h"
#include "bootstrap/tree.h"
#include "host/ledger.h"

namespace weft::comm {

// Brings all ranks together for a call that moves no data, and tells each a number from every other. It needs
// no link: they report up a tree of control threads to rank 0's, which therefore knows who is missing. A rank
// attends one at a time. Requires the control lock.
class Assembly {
 public:
  enum class Purpose : uint8_t { register_window, suspend, resume };
  static const char* name(Purpose purpose);

  Assembly(bootstrap::Mesh& mesh, const host::Ledger& ledger);

  void attend(Purpose purpose, uint64_t number);

  // The numbers by rank, once. The doorbell rings when they have come.
  std::optional<std::vector<uint64_t>> take_outcome() { return std::exchange(outcome_, std::nullopt); }

  void on_message(int peer, bootstrap::Message& message);
  void on_departure(int peer) { departures_.emplace(peer, Clock::now()); }

  // Throws if it can never be complete, or has waited for too long.
  void tick(Clock::time_point now);

 private:
  struct Attendee {
    int32_t rank;
    uint32_t purpose;
    uint64_t number;
    uint64_t collectives;  // That it had issued.
  };

  void admit(const Attendee& attendee);
  void tell_children(const bootstrap::Message& message);
  void preside(Clock::time_point now);
  void warn_if_late(Clock::time_point now, Purpose purpose, const std::function<std::string()>& missing);
  std::string complaint(std::chrono::seconds waited, const char* setting, Purpose purpose,
                        const std::string& missing) const;
  void check_order(const Attendee& other) const;
  void conclude(std::vector<uint64_t> numbers);
  [[noreturn]] void fail_for_departure(int peer, uint32_t purpose) const;

  bootstrap::Mesh& mesh_;
  const host::Ledger& ledger_;
  bootstrap::Branch branch_;
  std::optional<Purpose> attending_;
  std::optional<uint32_t> under_way_;  // The purpose of one that this rank has passed on word of.
  std::optional<Attendee> waiting_for_us_;
  std::optional<std::vector<uint64_t>> outcome_;
  std::map<int, Clock::time_point> departures_;
  Clock::time_point opened_;
  bool warned_ = false;
  bool is_heard_ = false;  // Rank 0 has shown that it presides, and will say who is late.

  // Rank 0's.
  std::map<int, Attendee> present_;
  bool reminded_ = false;
};

}  // namespace weft::comm
