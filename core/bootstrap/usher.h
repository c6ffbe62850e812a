#pragma once

#include <deque>
#include <map>

#include "bootstrap/mesh.h"

namespace weft::bootstrap {

// The ranks of a parent that take no part in a division, in order. A split has none.
using Excluded = std::vector<int32_t>;

// The lowest rank that takes part in a division hears from them all, and tells each its child's members and
// where they meet. Divisions that exclude the same ranks are served in the order of each rank's calls.
class Usher {
 public:
  struct Wish {
    uint64_t ticket;  // The answer repeats it.
    int32_t color;
    int32_t key;
    int64_t patience_milliseconds;
  };

  Usher(Mesh& mesh, int ranks) : mesh_(mesh), ranks_(ranks) {}

  // The offer is a rendezvous in the sender's process. A child takes that of its rank 0.
  static Message request(const Excluded& excluded, const Wish& wish, const JobId& offer);

  void on_request(int peer, Message& message);
  void on_withdrawal(int peer, Message& message);
  void on_gone(int peer, const Error& error);
  void tick(Clock::time_point now);

 private:
  struct Entry {
    Wish wish;
    JobId offer;
    Clock::time_point deadline;
  };
  using Queues = std::map<int, std::deque<Entry>>;  // By rank. None is empty.

  std::vector<int> ranks_without(const Excluded& excluded) const;
  void seat(Queues& queues);
  void refuse(Queues& queues, const Error& error);

  Mesh& mesh_;
  int ranks_;
  std::map<Excluded, Queues> divisions_;
};

}  // namespace weft::bootstrap
