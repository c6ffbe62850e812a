// A stable step lends its local copy to its receivers. Writing there is safe only if each receiver's read
// happens before the write in every interleaving, which is to say that a chain of messages leads from the
// read to the write. Waiting for room on a link is no part of such a chain, as a link may be deeper than
// kLinkDepth.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "schedule/fault.h"
#include "schedule/step.h"

namespace weft::schedule::proof {

// A vector clock: how many steps of each rank are known to have run.
using Clock = std::vector<uint32_t>;

// Clocks cost a word for each rank in every message, and most calls never write to lent memory. So a proof
// starts without them, and starts over when this is thrown.
struct ClocksNeeded : std::exception {};

struct Loan {
  struct Read {
    int rank;
    uint32_t step;
  };

  Index lent_at;
  size_t count = 0;
  size_t receivers = 0;
  std::vector<Read> reads;
};

// The loans of one allocation.
class Loans {
 public:
  // The loan stays where it is until all its receivers have read it.
  Loan* lend(Range range, Index at, size_t receivers) {
    longest_ = std::max(longest_, range.count);
    return &by_offset_.emplace(range.offset, Loan{at, range.count, receivers})->second;
  }

  // Ends the loans that a write overlaps, given what the writer knows.
  void reclaim(Range range, const Clock& known) {
    auto entry = by_offset_.lower_bound(range.offset - std::min(range.offset, longest_));
    while (entry != by_offset_.end() && entry->first < range.offset + range.count) {
      const Loan& loan = entry->second;
      if (entry->first + loan.count <= range.offset) {
        ++entry;
        continue;
      }
      if (known.empty()) throw ClocksNeeded();
      const auto is_known = [&](const Loan::Read& read) { return known[read.rank] >= read.step; };
      if (loan.reads.size() < loan.receivers ||
          !std::all_of(loan.reads.begin(), loan.reads.end(), is_known)) {
        reject("overwrites what round {}, phase {} marked stable, while a receiver may still read it",
               loan.lent_at.round, loan.lent_at.phase);
      }
      entry = by_offset_.erase(entry);
    }
  }

 private:
  std::multimap<size_t, Loan> by_offset_;
  size_t longest_ = 0;
};

}  // namespace weft::schedule::proof
