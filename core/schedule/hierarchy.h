// Where the ranks sit, as the hierarchical schedule reads it. These are plain tables, so a GPU can have a
// copy.
#pragma once

namespace weft::schedule {

// One rank's place. The ranks of a socket form a ring, and so do the sockets of a machine.
struct Seat {
  int machine = 0;
  int member = 0;  // Its number in the machine. The sockets take turns: place 0 of each, then place 1.
  int socket = 0;
  int sockets = 1;
  int place = 0;  // In its socket.
  int places = 1;
  int previous = 0;  // These four are ranks.
  int next = 0;
  int upstream = 0;    // In the socket before, at the place before.
  int downstream = 0;  // In the socket after, at the place after.
};

// Rail r is member r of every machine. Only the ranks of one rail talk across the network.
struct Hierarchy {
  int machines = 0;
  int rails = 0;
  int largest = 0;               // The most ranks that a machine has.
  const Seat* seats = nullptr;   // By rank.
  const int* members = nullptr;  // The ranks, machine by machine.
  const int* starts = nullptr;   // Where each machine begins among those, and where the last one ends.

  constexpr int size(int machine) const { return starts[machine + 1] - starts[machine]; }
  constexpr int rank(int machine, int member) const { return members[starts[machine] + member]; }
};

}  // namespace weft::schedule
