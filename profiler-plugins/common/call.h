// A call as the bundled profilers see it, whichever host they run in.
#pragma once

#include <string_view>
#include <weft/sdk/profiler.hpp>

namespace weft::profilers {

using Call = sdk::ProfiledCall;
using Communicator = sdk::ProfilerJob;

// Nanoseconds on the clock of a call's times.
uint64_t now();

// What a call is before anything is known of it.
constexpr Call blank_call(weftFunc_t func) {
  return {.size = sizeof(Call), .func = func, .datatype = -1, .op = -1, .peer = -1};
}

constexpr bool has_sequence(weftFunc_t func) { return func <= weftFuncRecv; }
constexpr bool is_transfer(weftFunc_t func) { return func == weftFuncSend || func == weftFuncRecv; }
constexpr bool moves_data(weftFunc_t func) { return func < weftFuncInit; }
constexpr bool is_timed(const Call& call) { return call.ended != 0; }

// "Unknown" for what a later Weft has added.
std::string_view name(weftFunc_t func);
std::string_view type_name(int datatype);
std::string_view operator_name(int op);

// 0 if the type is unknown.
size_t element_bytes(int datatype);

// The larger of the call's two buffers, which is what nccl-tests calls its size.
uint64_t bytes_of(const Call& call, int ranks);

}  // namespace weft::profilers
