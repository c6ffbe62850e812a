#include "replay/words.h"

#include <fmt/core.h>

#include "base/element.h"
#include "common/call.h"

namespace weft::cli::recorded {

std::string_view function_name(int func) {
  return func <= weftFuncWindowRegister ? profilers::name(static_cast<weftFunc_t>(func)) : "Unknown";
}

std::string describe(const Call& call) {
  std::string arguments;
  const auto add = [&](const std::string& argument) {
    arguments += (arguments.empty() ? "" : ", ") + argument;
  };
  if (call.func == weftFuncSplit)
    add(fmt::format("color {}, key {}", call.peer, static_cast<int>(call.count)));
  if (call.type >= 0 && call.func != weftFuncBarrier) {
    if (call.func != weftFuncAlltoAllv) add(fmt::format("count {}", call.count));
    add(kElementTypes[call.type].name);
  }
  if (call.reduces() && call.op >= 0) add(std::string(profilers::operator_name(call.op)));
  if (call.is_rooted()) add(fmt::format("root {}", call.peer));
  if (call.func >= weftFuncSend && call.func <= weftFuncWaitSignal) add(fmt::format("peer {}", call.peer));
  return std::string(function_name(call.func)) + (arguments.empty() ? "" : "(" + arguments + ")");
}

std::string describe(const Communicator& communicator) {
  const Seat& seat = *communicator.first;
  return seat.name.empty() ? fmt::format("communicator {:x}", seat.instance)
                           : "communicator '" + seat.name + "'";
}

std::string describe_place(const Row& row, size_t position) {
  if (row.kind == Row::Kind::transfers)
    return fmt::format("transfer {} from rank {} to rank {}", position, row.parties[0].rank,
                       row.parties[1].rank);
  return fmt::format("{}call {}", row.kind == Row::Kind::chores ? "life-cycle " : "", position);
}

}  // namespace weft::cli::recorded
