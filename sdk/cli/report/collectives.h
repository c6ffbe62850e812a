// What the report knows about each kind of call.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace weft::cli::report {

// Who cannot end a call before whom has begun it.
enum class Flow { unknown, all_to_all, from_root, to_root };

// The share of a buffer that crosses a rank's link, as in nccl-tests' bus bandwidth.
enum class Traffic { once, all_but_own_block, there_and_back };

struct Collective {
  std::string_view name;
  Flow flow = Flow::unknown;
  Traffic traffic = Traffic::once;

  double bus_factor(int ranks) const {
    if (traffic == Traffic::once) return 1;
    return (traffic == Traffic::there_and_back ? 2.0 : 1.0) * (ranks - 1) / ranks;
  }
};

inline constexpr std::array<Collective, 12> kCollectives{{
    {"AllReduce", Flow::all_to_all, Traffic::there_and_back},
    {"AllGather", Flow::all_to_all, Traffic::all_but_own_block},
    {"ReduceScatter", Flow::all_to_all, Traffic::all_but_own_block},
    {"Broadcast", Flow::from_root},
    {"Reduce", Flow::to_root},
    {"AlltoAll", Flow::all_to_all, Traffic::all_but_own_block},
    {"AlltoAllv", Flow::unknown, Traffic::all_but_own_block},  // Two ranks may exchange nothing.
    {"Gather", Flow::to_root, Traffic::all_but_own_block},
    {"Scatter", Flow::from_root, Traffic::all_but_own_block},
    {"Barrier", Flow::all_to_all},
    {"SendRecv", Flow::from_root},  // The sender stands for the root.
    {"Other"},
}};

inline constexpr const Collective* kBarrier = &kCollectives[9];
inline constexpr const Collective* kSendRecv = &kCollectives[10];

inline const Collective* collective_named(std::string_view name) {
  if (name == "Send" || name == "Recv") return kSendRecv;
  return std::find_if(kCollectives.begin(), kCollectives.end() - 1,
                      [&](const Collective& collective) { return collective.name == name; });
}

}  // namespace weft::cli::report
