#pragma once

#include <string_view>

#include "replay/recording.h"

namespace weft::cli::recorded {

struct Usage {
  std::string_view collective;  // Such as "AllReduce".
  int ranks = 0;
  int machines = 0;
  ncclDataType_t type = ncclUint8;
  size_t count = 0;
  size_t bytes = 0;  // Of the larger buffer.
  uint64_t calls = 0;
};

// Each shape of collective that moved data between ranks, in the order of collective, ranks and bytes.
std::vector<Usage> workload(const Job& job);

}  // namespace weft::cli::recorded
