#include "replay/rows.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/element.h"

namespace weft::cli::recorded {
namespace {

uint64_t saturated_product(uint64_t a, uint64_t b) {
  return a > kBeyondAnyMemory / b ? kBeyondAnyMemory : a * b;
}

std::optional<Row::Kind> kind_of(const Call& call) {
  if (call.func <= weftFuncBarrier) return Row::Kind::collectives;
  switch (call.func) {
    case weftFuncSend:
    case weftFuncRecv:
      return Row::Kind::transfers;
    case weftFuncSplit:
    case weftFuncSuspend:
    case weftFuncResume:
    case weftFuncWindowRegister:
      return Row::Kind::chores;
    default:
      return std::nullopt;
  }
}

bool agree_at(const Row& row, size_t position) {
  const Call* model = row.any_at(position);
  const auto matches = [&](const Row::Party& party) {
    const Call* call = party.at(position);
    return call != nullptr ? difference(*model, *call) == nullptr : !party.is_whole();
  };
  return model != nullptr && std::all_of(row.parties.begin(), row.parties.end(), matches) &&
         !uneven_pair(row, position);
}

}  // namespace

bool Call::reduces() const {
  return func == weftFuncAllReduce || func == weftFuncReduce || func == weftFuncReduceScatter;
}

bool Call::is_rooted() const {
  return func == weftFuncBroadcast || func == weftFuncReduce || func == weftFuncGather ||
         func == weftFuncScatter;
}

int Call::party() const { return func == weftFuncSend ? 0 : func == weftFuncRecv ? 1 : seat->rank; }

uint64_t Call::bytes_of(uint64_t elements) const {
  return saturated_product(elements, type >= 0 ? kElementTypes[type].bytes : 1);
}

uint64_t Call::buffer_bytes() const {
  switch (func) {
    case weftFuncAlltoAllv: {
      uint64_t sides[2] = {};
      for (int i = 0; counts != nullptr && i < 2 * seat->ranks; ++i) {
        uint64_t& side = sides[i / seat->ranks];
        side = std::min(side + bytes_of(counts[i]), kBeyondAnyMemory);
      }
      return std::max(sides[0], sides[1]);
    }
    case weftFuncAllGather:
    case weftFuncReduceScatter:
    case weftFuncAlltoAll:
    case weftFuncGather:
    case weftFuncScatter:
      return saturated_product(bytes_of(count), seat->ranks);
    default:
      return bytes_of(count);
  }
}

const Call* Row::any_at(size_t position) const {
  for (const Party& party : parties) {
    if (const Call* call = party.at(position)) return call;
  }
  return nullptr;
}

// As in the library, calls that only move bytes may call them by different types.
const char* difference(const Call& a, const Call& b) {
  const Row::Kind kind = a.row->kind;
  if (kind == Row::Kind::transfers) return a.bytes_of(a.count) != b.bytes_of(b.count) ? "size" : nullptr;
  if (a.func != b.func) return kind == Row::Kind::chores ? "function" : "collective";
  if (kind == Row::Kind::chores) return nullptr;
  const bool same_bytes = a.func == weftFuncAlltoAllv || a.bytes_of(a.count) == b.bytes_of(b.count);
  if (a.type != b.type && (a.reduces() || !same_bytes)) return "datatype";
  if (!same_bytes) return "count";
  if (a.reduces() && a.op != b.op) return "op";
  if (a.is_rooted() && a.peer != b.peer) return "root";
  if (a.schedule != nullptr && b.schedule != nullptr && *a.schedule != *b.schedule) return "schedule";
  return nullptr;
}

std::optional<std::pair<int, int>> uneven_pair(const Row& row, size_t position) {
  for (const Row::Party& to : row.parties) {
    const Call* in = to.at(position);
    if (in == nullptr || in->counts == nullptr) continue;
    for (const Row::Party& from : row.parties) {
      const Call* out = from.at(position);
      if (out != nullptr && out->counts != nullptr &&
          out->bytes_of(out->counts[to.rank]) != in->bytes_of(in->counts[row.parties.size() + from.rank]))
        return std::pair{from.rank, to.rank};
    }
  }
  return std::nullopt;
}

void arrange_rows(Job& job) {
  std::map<std::tuple<size_t, Row::Kind, int, int>, Row*> known;
  const auto row_of = [&](const Communicator& communicator, Row::Kind kind, int sender,
                          int receiver) -> Row& {
    Row*& row = known[{communicator.number, kind, sender, receiver}];
    if (row != nullptr) return *row;
    row = &job.rows.emplace_back(Row{&communicator, kind, job.rows.size()});
    const auto admit = [&](int rank) { row->parties.push_back({rank, communicator.seats[rank]}); };
    if (kind == Row::Kind::transfers) {
      admit(sender);
      admit(receiver);
    } else {
      for (int rank = 0; rank < communicator.ranks(); ++rank) admit(rank);
    }
    return *row;
  };

  for (const auto& process : job.processes) {
    for (Call& call : process->calls) {
      const std::optional<Row::Kind> kind = kind_of(call);
      if (!kind) continue;
      std::pair<int, int> ends;
      if (call.func == weftFuncSend) ends = {call.seat->rank, call.peer};
      if (call.func == weftFuncRecv) ends = {call.peer, call.seat->rank};
      Row& row = row_of(*call.seat->communicator, *kind, ends.first, ends.second);
      std::vector<const Call*>& calls = row.parties[call.party()].calls;
      call.row = &row;
      call.position = calls.size();
      calls.push_back(&call);
    }
  }
  for (Row& row : job.rows) {
    while (agree_at(row, row.agreed)) ++row.agreed;
  }
}

}  // namespace weft::cli::recorded
