#include "trace/events.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <span>

#include "common/output_file.h"
#include "common/text.h"

namespace weft::profilers::trace {
namespace {

constexpr int kVersion = 1;

// A longer list is only in the communicator's own event.
constexpr size_t kMostMembersInACall = 16;

std::string_view category(weftFunc_t func) {
  if (!moves_data(func)) return "life-cycle";
  if (!has_sequence(func)) return "one-sided";
  return is_transfer(func) ? "p2p" : "collective";
}

// Nanoseconds, to be written as microseconds.
struct Time {
  uint64_t value;
};

// Written as a string, since readers round a long number to a double.
struct Id {
  uint64_t value;
};

// Each piece is written straight into the buffer: a format string costs three times as much.
constexpr size_t kLongestNumber = 24;

size_t room_for(std::string_view text) { return text.size(); }
char* put(char* to, std::string_view text) { return std::copy(text.begin(), text.end(), to); }

size_t room_for(std::integral auto /*number*/) { return kLongestNumber; }
char* put(char* to, std::integral auto number) {
  if constexpr (std::is_same_v<decltype(number), bool>) {
    return put(to, number ? "true" : "false");
  } else {
    return std::to_chars(to, to + kLongestNumber, number).ptr;
  }
}

size_t room_for(Time /*time*/) { return kLongestNumber; }
char* put(char* to, Time time) {
  char* point = put(to, time.value / 1000);
  char* end = put(point, 1000 + time.value % 1000);
  *point = '.';
  return end;
}

size_t room_for(Id /*id*/) { return kLongestNumber; }
char* put(char* to, Id id) {
  to = put(to, "\"0x");
  for (int shift = 60; shift >= 0; shift -= 4) *to++ = "0123456789abcdef"[id.value >> shift & 15];
  return put(to, "\"");
}

template <typename Number>
size_t room_for(std::span<const Number> list) {
  return (list.size() + 1) * kLongestNumber;
}
template <typename Number>
char* put(char* to, std::span<const Number> list) {
  *to++ = '[';
  for (size_t i = 0; i < list.size(); ++i) to = put(put(to, i > 0 ? "," : ""), list[i]);
  return put(to, "]");
}

}  // namespace

template <typename... Pieces>
[[gnu::always_inline]] inline void Events::add(const Pieces&... pieces) {
  text_.reserve(text_.size() + (room_for(pieces) + ...));
  char* end = text_.end();
  ((end = put(end, pieces)), ...);
  text_.resize(end - text_.data());
}

void Events::add_header() {
  const Host host = this_host();
  process_ = fmt::format(R"("pid":{},"tid":)", getpid());
  add(R"({"otherData":{"format":"weft-trace","version":)", kVersion, R"(,"host":)", json_string(host.name),
      R"(,"pid":)", getpid(), R"(,"clock":)", json_string(host.boot_id), R"(,"epoch_ns":")", host.epoch_ns,
      R"("},"displayTimeUnit":"ns","traceEvents":[)", "\n");
  add(R"({"ph":"M","name":"process_name","pid":)", getpid(), R"(,"args":{"name":)",
      json_string(fmt::format("{}:{}", host.name, getpid())), "}}\n");
}

void Events::introduce(Track& track, uint64_t time) {
  const Communicator& communicator = track.communicator;
  track.arguments = fmt::format(R"("args":{{"handle":{},"comm":{},"rank":{})", ++tracks_,
                                json_string(communicator.name), communicator.rank);
  add(R"(,{"ph":"i","s":"p","cat":"communicator","name":"communicator",)", process_, R"(0,"ts":)", Time{time},
      ",", track.arguments, R"(,"instance":)", Id{communicator.instance}, R"(,"ranks":)", communicator.ranks,
      R"(,"machines":)", communicator.machines);
  if (communicator.parent != 0) add(R"(,"parent":)", Id{communicator.parent});
  if (communicator.reports_calls) {
    const std::string members = fmt::format(R"(,"members":[{}])", fmt::join(communicator.members, ","));
    add(R"(,"device":)", communicator.device, members);
    if (communicator.members.size() <= kMostMembersInACall) track.arguments += members;
  }
  add("}}\n");
}

uint64_t Events::lane_for(Track& track, uint64_t from, uint64_t until) {
  auto lane = std::find_if(track.lanes.begin(), track.lanes.end(),
                           [&](const Track::Lane& one) { return one.free_from <= from; });
  if (lane == track.lanes.end()) {
    lane = track.lanes.insert(lane, {++lanes_});
    const Communicator& communicator = track.communicator;
    const std::string name = !communicator.name.empty()
                                 ? communicator.name
                                 : fmt::format("{:#018x}", communicator.communicator_id);
    add(R"(,{"ph":"M","name":"thread_name",)", process_, lane->number, R"(,"args":{"name":)",
        json_string(fmt::format("{}, rank {}", name, communicator.rank)), "}}\n");
  }
  lane->free_from = until;
  return lane->number;
}

void Events::add_call(Track& track, const Call& call) {
  if (track.arguments.empty()) introduce(track, call.issued);
  const uint64_t start = is_timed(call) ? call.started : call.issued;
  const uint64_t length = call.ended - call.started;
  // An instant needs no lane of its own.
  const uint64_t lane = length == 0 && !track.lanes.empty() ? track.lanes.front().number
                                                            : lane_for(track, start, start + length);
  add(R"(,{"ph":"X","cat":")", category(call.func), R"(","name":")", name(call.func), R"(",)", process_, lane,
      R"(,"ts":)", Time{start}, R"(,"dur":)", Time{length}, ",", track.arguments);
  add_arguments(call, track.communicator);
  if (!is_timed(call)) return add(R"(,"untimed":true}})", "\n");
  if (!has_sequence(call.func)) return add("}}\n");
  add(R"(,"queued_ns":)", call.started - call.issued);
  // A kernel does not tell its waits from its work.
  const bool tells_waits = track.communicator.reports_calls && track.communicator.device < 0;
  if (tells_waits) add(R"(,"waiting_ns":)", call.waited);
  add(R"(,"transfer_ns":)", length - call.waited, "}}\n");
  add_phases(call, lane);
}

void Events::add_arguments(const Call& call, const Communicator& communicator) {
  if (call.id != 0) add(R"(,"id":)", Id{call.id});
  if (has_sequence(call.func))
    add(call.id != 0 ? R"(,"seq":)" : R"(,"nth":)", call.sequence, R"(,"p2p":)", is_transfer(call.func));
  if (call.datatype >= 0) add(R"(,"type":")", type_name(call.datatype), "\"");
  if (call.op >= 0) add(R"(,"op":")", operator_name(call.op), "\"");
  if (call.sendCounts != nullptr) {
    add(R"(,"send_counts":)", std::span(call.sendCounts, communicator.ranks), R"(,"recv_counts":)",
        std::span(call.recvCounts, communicator.ranks));
  } else if (call.func == weftFuncShrink) {
    add(R"(,"excluded":)", std::span(call.excluded, call.count));
  } else if (call.datatype >= 0 || call.count > 0) {
    add(R"(,"count":)", call.count);
  }
  if (moves_data(call.func)) add(R"(,"bytes":)", bytes_of(call, communicator.ranks));
  if (call.peer >= 0) add(call.func < weftFuncSend ? R"(,"root":)" : R"(,"peer":)", call.peer);
  if (call.algorithm != nullptr) add(R"(,"algorithm":")", call.algorithm, "\"");
  if (call.protocol != nullptr) add(R"(,"protocol":")", call.protocol, "\"");
  if (call.channels > 0) add(R"(,"channels":)", call.channels);
  add(R"(,"async":)", call.async);
  if (call.group != 0) add(R"(,"group":)", call.group);
  if (call.captured) add(R"(,"captured":true)");
  if (call.func == weftFuncSplit) add(R"(,"color":)", call.color, R"(,"key":)", call.key);
  if (call.result != ncclSuccess) add(R"(,"error":)", static_cast<int>(call.result));
}

// A call's waits are drawn as one, before its work.
void Events::add_phases(const Call& call, uint64_t lane) {
  const auto add_slice = [&](std::string_view phase, uint64_t from, uint64_t until) {
    if (until == from) return;
    add(R"(,{"ph":"X","cat":"phase","name":")", phase, R"(",)", process_, lane, R"(,"ts":)", Time{from},
        R"(,"dur":)", Time{until - from}, "}\n");
  };
  add_slice("waiting", call.started, call.started + call.waited);
  add_slice("transfer", call.started + call.waited, call.ended);
  if (call.started == call.issued) return;
  // Any number of calls may be queued at once, so the viewer lays these out.
  ++queued_;
  for (const auto& [edge, time] : {std::pair("b", call.issued), std::pair("e", call.started)}) {
    add(R"(,{"ph":")", edge, R"(","cat":"phase","name":"queued","id2":{"local":)", Id{queued_}, "},",
        process_, lane, R"(,"ts":)", Time{time}, "}\n");
  }
}

void Events::add_loss(uint64_t calls) {
  add(R"(,{"ph":"i","s":"p","cat":"loss","name":"dropped",)", process_,
      fmt::format(R"(0,"ts":{:20}.000,"args":{{"calls":{:20}}}}})", now() / 1000, calls), "\n");
}

void Events::add_ending(uint64_t lost_calls) {
  add_loss(lost_calls);
  add("]}\n");
}

}  // namespace weft::profilers::trace
