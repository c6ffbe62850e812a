// The answers, put in order: each communicator with all its ranks, whether they have answered or not.
#pragma once

#include "status/gather.h"

namespace weft::cli::status {

enum class State { running, waiting, init, failed, halted, silent, left, dead, unseen };
inline constexpr std::array kStateNames{"running", "waiting", "init", "failed", "halted",
                                        "silent",  "left",    "dead", "unseen"};

struct Rank {
  State state = State::unseen;
  comm::Process process;  // With an id of 0 if nobody knows.
  bool is_stopped = false;
  const comm::RankReport* report = nullptr;
  std::vector<comm::Strand> pending;  // The strands that have a call, begun or not.
};

// The first call on which ranks disagree.
struct Mismatch {
  struct Field {
    const char* name;
    std::map<std::string, std::vector<int>> ranks_by_value;  // Those whose call lacks the field have "none".
  };

  uint64_t sequence = 0;
  bool is_transfer = false;
  std::vector<Field> fields;
};

struct Communicator {
  uint64_t id = 0;
  std::string name;  // Unlike all others here.
  std::vector<Rank> ranks;
  std::optional<Mismatch> mismatch;
};

// It points into the answers.
struct Picture {
  std::vector<Communicator> communicators;
  std::vector<SilentProcess> silent;
};

Picture draw(const Answers& answers);

inline bool is_stuck(const comm::Strand& strand) {
  return strand.is_in_a_call() && strand.waited_ms >= kStuckAfter.count();
}

// Such as "node1, pid 4711", or "node1, node2" for several ranks.
std::string locate(const Communicator& communicator, const std::vector<int>& ranks);

// Ranks in the same state, with the same pending and recent calls. The largest group comes first.
std::vector<std::vector<int>> group_alike(const Communicator& communicator);

}  // namespace weft::cli::status
