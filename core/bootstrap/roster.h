#pragma once

#include <string>
#include <vector>

#include "base/machine.h"
#include "bootstrap/socket.h"

namespace weft::bootstrap {

// What a rank tells all the others at init.
struct Card {
  Placement placement;
  bool shares_memory = false;
  uint64_t largest_net_payload = UINT64_MAX;
  SocketAddress address;
  uint64_t local_name = 0;  // Of its Unix socket.

  std::string encode() const;
  static Card decode(const std::string& bytes);
};

// Every rank's card, by rank.
using Roster = std::vector<Card>;

}  // namespace weft::bootstrap
