// Numbered messages through a net plugin, with every byte checked.
#pragma once

#include <deque>
#include <vector>

#include "check/net_trial.h"

namespace weft::cli::conformance {

struct Traffic {
  // Each open message has a slot, which begins at an odd address and has spare bytes at both ends.
  size_t slot_bytes() const;
  size_t memory_bytes() const { return slot_bytes() * depth * group; }
  std::span<std::byte> slot(const End& end, size_t message) const;

  std::vector<size_t> sizes;  // A whole number of groups.
  size_t depth = 1;           // Receives open at once.
  size_t group = 1;           // Buffers in each. They are sent to in reverse, which their tags allow.
  size_t room = 0;            // Of every buffer. If 0, each is as large as its message.
  bool wants_sizes = false;   // Holds `test` to the sizes that it reports.
  bool checked = true;
};

// The sending half of some traffic.
class Outflow {
 public:
  Outflow(NetTrial& net, End& end, const Traffic& traffic) : net_(net), end_(end), traffic_(traffic) {}

  // Goes as far as it can without waiting. True once all is done.
  bool advance();
  size_t finished() const { return finished_; }
  size_t most_open() const { return most_open_; }

 private:
  bool post();
  size_t message_at(size_t turn) const;

  NetTrial& net_;
  End& end_;
  const Traffic& traffic_;
  uint64_t first_ = std::exchange(end_.next_message, end_.next_message + traffic_.sizes.size());
  std::deque<plugin::Net::Request*> open_;
  size_t written_ = 0;
  size_t finished_ = 0;
  size_t most_open_ = 0;
};

// The receiving half.
class Inflow {
 public:
  Inflow(NetTrial& net, End& end, const Traffic& traffic) : net_(net), end_(end), traffic_(traffic) {}

  bool advance();
  size_t finished() const { return finished_; }
  size_t most_open() const { return most_open_; }

  // Fails unless the spare bytes around the message's room are as they were.
  void check_surroundings(size_t message) const;

 private:
  bool post();
  bool test_oldest();
  std::span<std::byte> room(size_t message) const;
  void check_content(size_t message) const;

  NetTrial& net_;
  End& end_;
  const Traffic& traffic_;
  uint64_t first_ = std::exchange(end_.next_message, end_.next_message + traffic_.sizes.size());
  std::deque<plugin::Net::Request*> open_;
  size_t wiped_ = 0;
  size_t finished_ = 0;
  size_t most_open_ = 0;
};

// The longest that a message can be.
inline constexpr size_t kLongestMessage = size_t{4} << 20;

struct Depths {
  size_t sends, receives;  // The most that were open at once.
};

// Moves the traffic both ways at once.
Depths exchange(NetTrial& net, Duplex& duplex, const Traffic& traffic);

}  // namespace weft::cli::conformance
