#pragma once

#include "host/plan.h"
#include "link/links.h"

namespace weft::host {

// Runs ahead of a call's steps, and tells its links what they are going to receive. Across a network the
// sender can then go on without waiting for each receive to be posted.
class Lookahead {
 public:
  struct Position {
    link::Links& links;
    link::Lane lane;
    int rank;
    const Plan& plan;
    schedule::Index at;
  };

  // Before each try at a step. It must not run while this names a peer, whose link is not there yet.
  std::optional<int> prepare(const Position& now);

  // Takes the user's buffer back from a link that may be receiving into it.
  void abandon() const noexcept {
    if (landing_ != nullptr) landing_->abandon();
  }

 private:
  std::optional<int> announce(const Position& now, const schedule::Step& step);
  void offer_target(const Position& now);

  schedule::Index next_;
  int announced_ = 0;  // Of that step's senders.
  link::Link* landing_ = nullptr;
};

}  // namespace weft::host
