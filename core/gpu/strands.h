#pragma once

#include "gpu/owners.h"

namespace weft::gpu {

// Sorts the works of one launch into strands. See Launch.
class Strands {
 public:
  // In the order of their calls.
  void add(const Work& work);

  // Takes at most `blocks`, unless there are too many strands for that. What the launch points to is added
  // to `held`.
  Launch lay_out(int blocks, PinnedPool& pool, std::vector<Owned>& held) const;

 private:
  // A rank's collectives all count as one kind, with no peer.
  using Key = std::tuple<const Rank*, schedule::Collective, int>;

  std::map<Key, std::vector<Work>> strands_;
};

}  // namespace weft::gpu
