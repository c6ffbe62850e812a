// The text of a trace: Chrome's JSON, with one event on each line. docs/profiling.md has the format.
#pragma once

#include <fmt/format.h>

#include "common/call.h"

namespace weft::profilers::trace {

// One rank of one communicator, as it is drawn.
struct Track {
  // The slices of a lane must not overlap, so calls that run side by side get one each.
  struct Lane {
    uint64_t number;
    uint64_t free_from = 0;
  };

  const Communicator& communicator;
  std::string arguments{};  // Those that all its calls begin with. Empty until it has been introduced.
  std::vector<Lane> lanes{};
};

class Events {
 public:
  void add_header();
  void add_call(Track& track, const Call& call);
  void add_loss(uint64_t calls);

  // Closes the JSON. It always has the same length, so that a full disk has room for the last count.
  void add_ending(uint64_t lost_calls);

  std::string_view text() const { return {text_.data(), text_.size()}; }
  void clear() { text_.clear(); }
  void release() { text_ = fmt::memory_buffer(); }

 private:
  void introduce(Track& track, uint64_t time);
  uint64_t lane_for(Track& track, uint64_t from, uint64_t until);
  void add_arguments(const Call& call, const Communicator& communicator);
  void add_phases(const Call& call, uint64_t lane);

  template <typename... Pieces>
  void add(const Pieces&... pieces);

  fmt::memory_buffer text_;
  std::string process_;  // The "pid" field, and the name of the next.
  uint64_t tracks_ = 0;
  uint64_t lanes_ = 0;
  uint64_t queued_ = 0;
};

}  // namespace weft::profilers::trace
