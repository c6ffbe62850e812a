// What a process says about its ranks when it is asked: plain state, which the asker interprets. `weft
// status` reads it too, and so it is all in this header.
#pragma once

#include <tuple>

#include "bootstrap/mesh.h"
#include "host/call_check.h"

namespace weft::comm {

// A process's status socket has an abstract name that begins with this. The asker sends a random 64-bit id,
// and gets a ReportFrame and a ProcessReport for each process that hears of it.
inline constexpr std::string_view kStatusSocketPrefix = "weft-status-";

struct ReportFrame {
  uint32_t version = bootstrap::kWireVersion;
  uint32_t bytes = 0;
};

// How far a rank has got with its collectives, or with its Sends to one peer or Recvs from one.
struct Strand {
  enum class Kind : uint32_t { collectives, sends, receives };

  Kind kind = Kind::collectives;
  int32_t peer = 0;
  uint64_t issued = 0;
  uint64_t begun = 0;
  uint64_t completed = 0;  // Also the sequence number of the call that is pending, if one is.
  int64_t waited_ms = 0;   // In that call.
  link::CallId call;       // That call, or zeros if it is not known.

  bool is_in_a_call() const { return begun > completed; }

  // Such as "call 3, Recv(count 8, ncclInt8) from rank 1".
  std::string pending() const {
    const char* plain = kind == Kind::sends ? "Send" : kind == Kind::receives ? "Recv" : "a collective";
    std::string text =
        fmt::format("call {}, {}", completed, call == link::CallId() ? plain : host::describe(call));
    if (kind != Kind::collectives)
      text += fmt::format(" {} rank {}", kind == Kind::sends ? "to" : "from", peer);
    return text;
  }
};

// A struct that lists its fields, to be sent one by one.
template <typename T>
concept Record = requires(T value) {
  T::fields(value);
};

struct Process {
  uint64_t id = 0;
  int32_t pid = 0;
  std::string host;

  static auto fields(auto& self) { return std::tie(self.id, self.pid, self.host); }
};

// A rank that cannot speak for itself is known through those next to it.
struct Neighbour {
  int32_t rank = 0;
  bootstrap::Mesh::Presence presence{};
  Process process;

  static auto fields(auto& self) { return std::tie(self.rank, self.presence, self.process); }
};

struct RankReport {
  enum class Phase : uint8_t { init, ready, failed, halted };

  uint64_t communicator = 0;  // Unique, which its name need not be.
  std::string name;
  int32_t rank = 0;
  int32_t ranks = 0;
  int32_t device = -1;
  Phase phase = Phase::init;
  std::string failure;
  Strand collectives;
  std::vector<Strand> transfers;
  std::vector<host::CallHistory::Entry> calls;  // The latest collectives that it has begun.
  std::vector<Neighbour> neighbours;

  // Whether it has begun its part in the call in which another rank waits.
  bool has_joined(int waiter, const Strand& wait) const {
    if (wait.kind == Strand::Kind::collectives) return collectives.begun > wait.completed;
    return std::any_of(transfers.begin(), transfers.end(), [&](const Strand& ours) {
      return ours.peer == waiter && ours.kind != wait.kind && ours.begun > wait.completed;
    });
  }

  static auto fields(auto& self) {
    return std::tie(self.communicator, self.name, self.rank, self.ranks, self.device, self.phase,
                    self.failure, self.collectives, self.transfers, self.calls, self.neighbours);
  }
};

struct ProcessReport {
  Process process;
  std::vector<RankReport> ranks;

  static auto fields(auto& self) { return std::tie(self.process, self.ranks); }

  std::string encode() const {
    bootstrap::Message message(bootstrap::Kind::answer);
    put(message, *this);
    return message.body();
  }

  // Throws if the bytes are cut short.
  static ProcessReport decode(std::string_view bytes) {
    auto message = bootstrap::Message::received(bootstrap::Kind::answer, bytes);
    ProcessReport report;
    take(message, report);
    return report;
  }

 private:
  template <typename T>
  static void put(bootstrap::Message& message, const T& value) {
    if constexpr (Record<T>) {
      std::apply([&](const auto&... field) { (put(message, field), ...); }, T::fields(value));
    } else if constexpr (requires { requires Record<typename T::value_type>; }) {
      message.put(static_cast<uint32_t>(value.size()));
      for (const auto& item : value) put(message, item);
    } else {
      message.put(value);
    }
  }

  template <typename T>
  static void take(bootstrap::Message& message, T& value) {
    if constexpr (Record<T>) {
      std::apply([&](auto&... field) { (take(message, field), ...); }, T::fields(value));
    } else if constexpr (requires { requires Record<typename T::value_type>; }) {
      for (auto count = message.take<uint32_t>(); count > 0; --count) take(message, value.emplace_back());
    } else {
      value = message.take<T>();
    }
  }
};

// Ascending ranks, as "rank 3" or "ranks 0-2, 7".
inline std::string spell_ranks(const std::vector<int>& ranks) {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += (first > 0 ? ", " : "") + std::to_string(ranks[first]);
    if (last > first) text += "-" + std::to_string(ranks[last]);
  }
  return text;
}

}  // namespace weft::comm
