// Finding one's place in a job that a launcher started.
#pragma once

#include <optional>

namespace weft::cli {

struct LauncherVariables;

struct Membership {
  int rank = 0;
  int ranks = 1;
  std::optional<int> local_ranks;  // Those on this machine, if the launcher tells.
  const LauncherVariables* launcher = nullptr;
};

// Nothing if no launcher started this process.
std::optional<Membership> find_membership();

// Unless NCCL_COMM_ID is set, sets it and WEFT_JOB_SECRET to values that all of the job's ranks derive alike.
void arrange_rendezvous(const Membership& job);

}  // namespace weft::cli
