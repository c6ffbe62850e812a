#pragma once

#include <climits>
#include <memory>
#include <span>
#include <vector>

#include "schedule/hierarchy.h"

namespace weft::schedule {

// Where a rank runs. Only equality matters.
struct Site {
  int machine = 0;  // Its ranks can share memory.
  int socket = 0;
};

// Makes and owns the tables of a Hierarchy.
class Seating {
 public:
  // Null unless there are several machines, and several ranks on one of them. Where there is one machine, its
  // sockets stand in for them.
  static std::shared_ptr<const Seating> of(std::span<const Site> ranks);

  using Ring = std::vector<int>;      // The ranks of a socket.
  using Machine = std::vector<Ring>;  // Its sockets.
  explicit Seating(std::vector<Machine> machines);
  Seating(const Seating&) = delete;

  const Hierarchy& hierarchy() const { return hierarchy_; }

  // The same tables somewhere else. `copy` takes a span, and returns the address of its copy.
  Hierarchy copied(auto copy) const {
    Hierarchy elsewhere = hierarchy_;
    elsewhere.seats = copy(std::span(seats_));
    elsewhere.members = copy(std::span(members_));
    elsewhere.starts = copy(std::span(starts_));
    return elsewhere;
  }

  // How flat schedules fit the machines, for the cost model.

  int smallest() const { return smallest_; }
  // The most ranks of one machine whose successors are on another.
  int ring_exits() const { return ring_exits_; }
  // Of a log-step AllReduce, in which no pair of partners is on two machines.
  int local_stages() const { return local_stages_; }

 private:
  void seat(const Machine& machine);
  int count_ring_exits() const;
  int count_local_stages() const;

  std::vector<Seat> seats_;
  std::vector<int> members_;
  std::vector<int> starts_{0};
  Hierarchy hierarchy_;
  int smallest_ = INT_MAX;
  int ring_exits_;
  int local_stages_;
};

}  // namespace weft::schedule
