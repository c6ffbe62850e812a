#pragma once

#include <map>
#include <vector>

#include "bootstrap/mesh.h"
#include "host/ledger.h"

namespace weft::comm {

enum class Farewell : uint8_t {
  destroyed,
  aborted,
  exited,
  revoked,
  interrupted,  // Aborted with a kernel under way, whose channels may each have got to another call.
};

// Warns if the ranks gave the communicator different names.
void compare_names(const bootstrap::Roster& roster);

// Watches from the control thread for calls that can never complete: those that differ from a neighbour's,
// and those that need a rank which has left. The data path pays nothing for it. Requires the control lock.
class Audit {
 public:
  Audit(bootstrap::Mesh& mesh, const host::Ledger& ledger) : mesh_(mesh), ledger_(ledger) {}

  // Says how far this rank got, with everybody and with this peer.
  bootstrap::Message goodbye(bootstrap::Kind kind, int peer, Farewell how) const;

  void on_message(int peer, bootstrap::Message& message);

  // Throws what it finds.
  void tick(Clock::time_point now);

 private:
  struct Departure {
    Farewell how;
    uint64_t collectives, sends_to_us, receives_from_us;
  };

  using Calls = std::vector<host::CallHistory::Entry>;

  void compare(int peer, const host::CallHistory::Entry& theirs) const;
  void check_needs(int peer, const Departure& departure) const;

  bootstrap::Mesh& mesh_;
  const host::Ledger& ledger_;
  std::map<int, Departure> departures_;
  std::map<int, Calls> awaiting_comparison_;  // From neighbours that are ahead.
  uint64_t reported_ = 0;
  Clock::time_point next_report_;
};

}  // namespace weft::comm
