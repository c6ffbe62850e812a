// Made-up clusters.
#pragma once

#include <algorithm>
#include <vector>

#include "base/params.h"
#include "schedule/cost_model.h"

namespace weft::schedule::proof {

using Sites = std::vector<Site>;

// The ranks on each socket of each machine, numbered in that order.
inline Sites in_order(const std::vector<std::vector<int>>& machines) {
  Sites sites;
  for (int machine = 0; machine < std::ssize(machines); ++machine) {
    for (int socket = 0; socket < std::ssize(machines[machine]); ++socket)
      sites.insert(sites.end(), machines[machine][socket], {machine, socket});
  }
  return sites;
}

inline Sites in_order(int machines, const std::vector<int>& sockets) {
  return in_order(std::vector(machines, sockets));
}

inline Sites round_robin(int machines, int ranks) {
  Sites sites(ranks);
  for (int rank = 0; rank < ranks; ++rank) sites[rank].machine = rank % machines;
  return sites;
}

// With messages of the default size.
inline Fabric fabric_of(const Sites& sites) {
  int machines = 0;
  for (const Site& site : sites) machines = std::max(machines, site.machine + 1);
  return {.ranks = static_cast<int>(sites.size()),
          .machines = machines,
          .networked = machines > 1,
          .message_bytes = static_cast<size_t>(params::kBufferSize.fallback()) / kLinkDepth,
          .seating = Seating::of(sites)};
}

}  // namespace weft::schedule::proof
