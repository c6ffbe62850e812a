#pragma once

#include <set>

#include "comm/witness.h"

namespace weft::comm {

// Finds out who has not joined a call that has lasted too long. It says so in a warning, or in the error for
// WEFT_TIMEOUT. Requires the control lock.
class RollCall {
 public:
  RollCall(Witness& witness, const host::Ledger& ledger) : witness_(witness), ledger_(ledger) {}

  // Throws that error.
  void tick(Clock::time_point now);

 private:
  struct Inquiry {
    Question question;
    std::vector<Strand> waits;  // One collective, or any number of transfers.
    bool is_fatal = false;
    Clock::time_point deadline;
    size_t expected = 0;  // Answers.
    std::map<int, RankReport> answers;
    std::set<int> departed;
  };

  std::vector<Strand> longer_than(std::chrono::milliseconds time, bool collective) const;
  void warn_if_due(Clock::time_point now);
  void begin(std::vector<Strand> waits, bool is_fatal, Clock::time_point now);
  void conclude(Inquiry& inquiry) const;
  std::string name_the_late(const Inquiry& inquiry) const;

  Witness& witness_;
  const host::Ledger& ledger_;
  std::shared_ptr<Inquiry> inquiry_;
  bool was_overdue_ = false;
  std::map<std::pair<Strand::Kind, int>, uint64_t> warned_;  // Of the calls before this one.
};

}  // namespace weft::comm
