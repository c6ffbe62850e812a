#include "common/call.h"

#include <algorithm>
#include <chrono>
#include <numeric>

namespace weft::profilers {
namespace {

template <typename Names>
std::string_view name_among(const Names& names, size_t number) {
  return number < names.size() ? names[number] : "Unknown";
}

}  // namespace

uint64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::string_view name(weftFunc_t func) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"Broadcast",  "Reduce",  "AllGather", "ReduceScatter", "AllReduce",     "AlltoAll",  "AlltoAllv",
       "Gather",     "Scatter", "Barrier",   "Send",          "Recv",          "PutSignal", "Signal",
       "WaitSignal", "Init",    "Split",     "Shrink",        "Grow",          "Revoke",    "Finalize",
       "Destroy",    "Abort",   "Suspend",   "Resume",        "WindowRegister"});
  static_assert(kNames.size() == weftFuncWindowRegister + 1);
  return name_among(kNames, func);
}

std::string_view type_name(int datatype) { return name_among(weft::detail::kProfiledTypes, datatype); }

std::string_view operator_name(int op) {
  static constexpr std::array kNames{"ncclSum", "ncclProd", "ncclMax", "ncclMin", "ncclAvg", "PreMulSum"};
  return name_among(kNames, op);
}

size_t element_bytes(int datatype) {
  static constexpr auto kBytes = std::to_array<uint8_t>({1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1});
  static_assert(kBytes.size() == weft::detail::kProfiledTypes.size());
  return static_cast<size_t>(datatype) < kBytes.size() ? kBytes[datatype] : 0;
}

uint64_t bytes_of(const Call& call, int ranks) {
  const size_t element = element_bytes(call.datatype);
  if (call.sendCounts != nullptr) {
    const auto total = [ranks](const uint64_t* counts) {
      return std::accumulate(counts, counts + ranks, uint64_t{0});
    };
    return std::max(total(call.sendCounts), total(call.recvCounts)) * element;
  }
  const bool has_blocks = call.func == weftFuncAllGather || call.func == weftFuncReduceScatter ||
                          call.func == weftFuncAlltoAll || call.func == weftFuncGather ||
                          call.func == weftFuncScatter;
  return call.count * element * (has_blocks ? std::max(ranks, 1) : 1);
}

}  // namespace weft::profilers
