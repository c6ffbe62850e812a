// One rank of a replay.
#pragma once

#include "replay/comparison.h"
#include "replay/crew.h"
#include "replay/exchange.h"

namespace weft::cli::recorded {

// What that rank needs of each of the workspace's buffers. It saturates.
uint64_t workspace_bytes(const Script& script, int rank);

class Player {
 public:
  Player(const Script& script, const Job& job, const Workspace& space, const Crew& crew);
  Player(const Player&) = delete;
  ~Player();  // Ends the communicators that the job left.

  // Makes this rank's calls, and tells of the first whose result is wrong.
  Results play();

 private:
  double move_data(const Step& step, Results& results);
  double change_life(const Act& act, const Act::Part& part);
  ncclUniqueId share_id(const Act& act);

  const Script& script_;
  const Workspace& space_;
  const Crew& crew_;
  std::vector<ncclComm_t> comms_;  // By the job's numbers.
  SeriesStore store_;
  bool has_complained_ = false;
};

}  // namespace weft::cli::recorded
