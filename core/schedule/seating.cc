#include "schedule/seating.h"

#include <algorithm>
#include <bit>
#include <map>

#include "schedule/step.h"

namespace weft::schedule {
namespace {

using Machine = Seating::Machine;
using Ring = Seating::Ring;

int ranks_of(const Machine& machine) {
  size_t ranks = 0;
  for (const Ring& ring : machine) ranks += ring.size();
  return static_cast<int>(ranks);
}

// The tours keep in step only if every socket has a place for each rail that any of them serves.
int most_rails(const Machine& machine) {
  size_t places = SIZE_MAX;
  for (const Ring& ring : machine) places = std::min(places, ring.size());
  return static_cast<int>(places * machine.size());
}

// Sockets so unequal that they would cost over a quarter of the rails become one ring, socket by socket.
void join_lopsided_sockets(Machine& machine, int possible_rails) {
  if (4 * most_rails(machine) >= 3 * possible_rails) return;
  Ring all;
  for (const Ring& ring : machine) all.insert(all.end(), ring.begin(), ring.end());
  machine = {all};
}

}  // namespace

std::shared_ptr<const Seating> Seating::of(std::span<const Site> ranks) {
  std::map<int, std::map<int, Ring>> sites;
  for (size_t rank = 0; rank < ranks.size(); ++rank)
    sites[ranks[rank].machine][ranks[rank].socket].push_back(static_cast<int>(rank));
  std::vector<Machine> machines;
  for (auto& [machine, sockets] : sites) {
    if (sites.size() > 1) machines.emplace_back();
    for (auto& [socket, ring] : sockets)
      (sites.size() > 1 ? machines.back() : machines.emplace_back()).push_back(std::move(ring));
  }
  if (machines.size() < 2 || machines.size() == ranks.size()) return nullptr;
  return std::make_shared<const Seating>(std::move(machines));
}

Seating::Seating(std::vector<Machine> machines) {
  hierarchy_ = {.machines = static_cast<int>(machines.size()), .rails = INT_MAX};
  size_t ranks = 0;
  for (const Machine& machine : machines) {
    ranks += ranks_of(machine);
    smallest_ = std::min(smallest_, ranks_of(machine));
    hierarchy_.largest = std::max(hierarchy_.largest, ranks_of(machine));
  }
  seats_.resize(ranks);
  for (Machine& machine : machines) {
    join_lopsided_sockets(machine, smallest_);
    hierarchy_.rails = std::min(hierarchy_.rails, most_rails(machine));
    seat(machine);
  }
  hierarchy_ = copied([](auto table) { return table.data(); });
  ring_exits_ = count_ring_exits();
  local_stages_ = count_local_stages();
}

void Seating::seat(const Machine& machine) {
  const auto sockets = static_cast<int>(machine.size());
  const auto rank_at = [&](int socket, int place) {
    const Ring& ring = machine[wrap(socket, sockets)];
    return ring[place % ring.size()];  // No tour goes to a place that is not there.
  };
  const int ranks = ranks_of(machine);
  for (int place = 0, member = 0; member < ranks; ++place) {
    for (int socket = 0; socket < sockets; ++socket) {
      const auto places = static_cast<int>(machine[socket].size());
      if (place >= places) continue;
      const int before = wrap(place - 1, places);
      members_.push_back(machine[socket][place]);
      seats_[members_.back()] = {.machine = static_cast<int>(starts_.size()) - 1,
                                 .member = member++,
                                 .socket = socket,
                                 .sockets = sockets,
                                 .place = place,
                                 .places = places,
                                 .previous = rank_at(socket, before),
                                 .next = rank_at(socket, place + 1),
                                 .upstream = rank_at(socket - 1, before),
                                 .downstream = rank_at(socket + 1, place + 1)};
    }
  }
  starts_.push_back(static_cast<int>(members_.size()));
}

int Seating::count_ring_exits() const {
  std::vector<int> exits(hierarchy_.machines);
  for (size_t rank = 0; rank < seats_.size(); ++rank) {
    const int machine = seats_[rank].machine;
    if (machine != seats_[(rank + 1) % seats_.size()].machine) ++exits[machine];
  }
  return *std::max_element(exits.begin(), exits.end());
}

int Seating::count_local_stages() const {
  const size_t doubling = std::bit_floor(seats_.size());
  int stages = 0;
  for (size_t distance = 1; distance < doubling; distance *= 2) {
    size_t rank = 0;
    while (rank < doubling && seats_[rank].machine == seats_[rank ^ distance].machine) ++rank;
    if (rank == doubling) ++stages;
  }
  return stages;
}

}  // namespace weft::schedule
