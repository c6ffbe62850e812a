#pragma once

#include <set>

#include "schedule/schedule.h"

namespace weft::schedule {

// The ranks that this one needs links to for a collective of that shape, whatever its count.
inline std::set<int> peers_of(Shape shape, int rank) {
  // A call in which no share is empty meets all the peers that one of any size can.
  const int shares = shape.hierarchy != nullptr
                         ? shape.hierarchy->rails * hierarchical::pieces_in_round(shape)
                         : shape.ranks;
  shape.count = has_blocks(shape.collective) ? 1 : shape.grain * shares;
  shape.uneven = nullptr;
  const Extent whole = extent(shape, rank);
  std::set<int> peers;
  for (Index at; at.round < whole.rounds; at = after(at, whole)) {
    const Step one = step(shape, rank, at);
    for (const Peers side : {one.from, one.to}) {
      for (int i = 0; i < side.count; ++i) peers.insert(wrap(side.first + i, shape.ranks));
    }
  }
  peers.erase(rank);
  return peers;
}

}  // namespace weft::schedule
