#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/machine.h"
#include "bootstrap/socket.h"

namespace weft::bootstrap {

// All zero on the host.
struct GpuCard {
  enum class Reach : int32_t { none, same_gpu, any_gpu };  // Which peers may use its memory.

  uint64_t process = 0;  // Equal for ranks that share their addresses.
  uint64_t bus = 0;      // Equal for the ranks of a machine that share a GPU.
  int32_t number = 0;    // Of the device, in that process.
  int32_t resident_blocks = 0;
  int32_t most_blocks = 0;  // That the user allows.
  Reach reach = Reach::none;
};

// A host and a network namespace on it.
using MemoryDomain = std::pair<uint64_t, uint64_t>;

// What a rank tells all the others at init.
struct Card {
  Placement placement;
  bool shares_memory = false;
  uint64_t largest_net_payload = UINT64_MAX;
  SocketAddress address;
  OtherAddresses other_addresses;
  uint64_t local_name = 0;  // Of its Unix socket.
  GpuCard gpu;
  uint64_t process = 0;  // The same in all its communicators, and unique across machines.
  int32_t pid = 0;
  uint8_t checking = 0;      // A params::Checking.
  std::string communicator;  // Its name, if the rank gave one.

  MemoryDomain memory_domain() const { return {placement.host, placement.network_namespace}; }

  std::string encode() const;
  static Card decode(const std::string& bytes);
};

inline bool may_share_memory(const Card& one, const Card& other) {
  return one.memory_domain() == other.memory_domain() && one.shares_memory && other.shares_memory;
}

// Every rank's card, by rank.
using Roster = std::vector<Card>;

// As "rank 1, rank 4", and only the first few.
std::string list_ranks(const std::vector<int>& ranks);

}  // namespace weft::bootstrap
