#pragma once

#include <vector>

#include "trace/events.h"

namespace weft::profilers::trace {

// Calls that have ended and are not written yet, with copies of their lists. Its memory is set aside at once,
// so nothing in it moves, and is touched only as it is used.
class Backlog {
 public:
  static constexpr size_t kMostCalls = 100'000;
  static constexpr size_t kMostNumbers = 1 << 19;  // In lists of each kind.

  struct Entry {
    Track* track;
    Call call;
  };

  void reserve() {
    entries_.reserve(kMostCalls);
    counts_.reserve(kMostNumbers);
    ranks_.reserve(kMostNumbers);
  }

  // Returns false if there is no room.
  bool add(Track& track, const Call& call) {
    const size_t peers = call.sendCounts != nullptr ? track.communicator.ranks : 0;
    const size_t excluded = call.func == weftFuncShrink ? call.count : 0;
    if (entries_.size() == kMostCalls || counts_.size() + 2 * peers > kMostNumbers ||
        ranks_.size() + excluded > kMostNumbers)
      return false;
    Call& kept = entries_.emplace_back(Entry{&track, call}).call;
    if (peers > 0) {
      kept.sendCounts = keep(counts_, call.sendCounts, peers);
      kept.recvCounts = keep(counts_, call.recvCounts, peers);
    }
    if (excluded > 0) kept.excluded = keep(ranks_, call.excluded, excluded);
    return true;
  }

  const std::vector<Entry>& entries() const { return entries_; }

  // Enough to be worth a write, and little enough to be in the cache still.
  bool is_ripe() const { return entries_.size() >= 2048 || counts_.size() >= kMostNumbers / 8; }

  void clear() {
    entries_.clear();
    counts_.clear();
    ranks_.clear();
  }

 private:
  template <typename Number>
  static const Number* keep(std::vector<Number>& store, const Number* list, size_t length) {
    return &*store.insert(store.end(), list, list + length);
  }

  std::vector<Entry> entries_;
  std::vector<uint64_t> counts_;
  std::vector<int> ranks_;
};

}  // namespace weft::profilers::trace
