// Plays the script on paper. An act is over once it is in the open step of each of its ranks.
#include <algorithm>
#include <tuple>
#include <utility>

#include "replay/script.h"

namespace weft::cli::recorded {
namespace {

class Rehearsal {
 public:
  Rehearsal(Script& script, const Job& job) : script_(script), ranks_(job.ranks), acts_(script.acts.size()) {
    for (const Communicator& communicator : job.communicators) unfinished_.emplace_back(communicator.ranks());
    for (size_t i = 0; i < acts_.size(); ++i) {
      const Act& act = script.acts[i];
      acts_[i] = {std::vector<bool>(act.parts.size()), act.parts.size()};
      if (!is_ending(act)) count_unfinished(act, 1);
    }
    for (int rank = 0; rank < job.ranks; ++rank) {
      ranks_[rank].recorded = std::exchange(script.programs[rank], {});
      free_to_move_.push_back(rank);
    }
  }

  void run() {
    do {
      while (!free_to_move_.empty()) {
        const int rank = free_to_move_.back();
        free_to_move_.pop_back();
        move_on(rank);
      }
    } while (break_deadlock());
  }

 private:
  struct Progress {
    std::vector<Step> recorded;
    size_t next = 0;
    Step open;
    size_t awaited = 0;  // So many of the open step's roles are not over.
  };

  struct Attendance {
    std::vector<bool> has_come;
    size_t absent = 0;
  };

  static bool is_ending(const Act& act) {
    return act.func == weftFuncDestroy || act.func == weftFuncFinalize;
  }

  void count_unfinished(const Act& act, int change) {
    for (const Act::Part& part : act.parts) {
      if (part.rank >= 0) unfinished_[act.communicator->number][part.rank] += change;
    }
  }

  void move_on(int rank) {
    Progress& progress = ranks_[rank];
    while (progress.awaited == 0) {
      if (!progress.open.empty()) script_.programs[rank].push_back(std::exchange(progress.open, {}));
      if (progress.next == progress.recorded.size()) return;
      for (const Role role : std::exchange(progress.recorded[progress.next++], {})) {
        const Act& act = script_.acts[role.act];
        const bool is_still_needed =
            is_ending(act) && unfinished_[act.communicator->number][act.parts[0].rank] > 0;
        if (is_still_needed || acts_[role.act].has_come[role.part]) continue;
        progress.open.push_back(role);
        arrive(role);
      }
    }
  }

  void arrive(Role role) {
    const Act& act = script_.acts[role.act];
    acts_[role.act].has_come[role.part] = true;
    ++ranks_[act.parts[role.part].job_rank].awaited;
    if (--acts_[role.act].absent > 0) return;
    if (!is_ending(act)) count_unfinished(act, -1);
    for (const Act::Part& part : act.parts) {
      if (--ranks_[part.job_rank].awaited == 0) free_to_move_.push_back(part.job_rank);
    }
  }

  // Data goes first, since no call may pass a Suspend. Of equals, the oldest does.
  std::optional<uint32_t> most_urgent_act() const {
    std::optional<std::tuple<int, int64_t, uint32_t>> best;
    for (const Progress& progress : ranks_) {
      const auto role = std::find_if(progress.open.begin(), progress.open.end(),
                                     [&](Role one) { return acts_[one.act].absent > 0; });
      if (role == progress.open.end()) continue;
      const Act& act = script_.acts[role->act];
      const Call* call = act.parts[role->part].call;
      const int kind = act.moves_data() ? 0 : act.children.empty() ? 2 : 1;
      const std::tuple urgency{kind, call != nullptr ? call->issued : 0, role->act};
      if (!best || urgency < *best) best = urgency;
    }
    return best ? std::optional(std::get<2>(*best)) : std::nullopt;
  }

  // The absent ranks make the call at once: after what is over of their open steps, and before the rest.
  bool break_deadlock() {
    const std::optional<uint32_t> number = most_urgent_act();
    if (!number) return false;
    const Act& act = script_.acts[*number];
    std::map<int, Step> summoned;  // A rank that sends to itself has two roles.
    for (uint32_t part = 0; part < act.parts.size(); ++part) {
      if (acts_[*number].has_come[part]) continue;
      summoned[act.parts[part].job_rank].push_back({*number, part});
      if (act.parts[part].call != nullptr) ++script_.brought_forward;
    }
    for (auto& [rank, step] : summoned) {
      Step& open = ranks_[rank].open;
      const auto rest = std::stable_partition(open.begin(), open.end(),
                                              [&](Role one) { return acts_[one.act].absent == 0; });
      const bool waits_for_itself =
          std::any_of(rest, open.end(), [&](Role one) { return one.act == *number; });
      if (waits_for_itself) {
        open.insert(open.end(), step.begin(), step.end());
        continue;
      }
      if (rest != open.begin()) script_.programs[rank].emplace_back(open.begin(), rest);
      open.erase(open.begin(), rest);
      script_.programs[rank].push_back(step);
    }
    for (const auto& [rank, step] : summoned) {
      for (const Role role : step) arrive(role);
    }
    return true;
  }

  Script& script_;
  std::vector<Progress> ranks_;
  std::vector<Attendance> acts_;
  std::vector<std::vector<int64_t>>
      unfinished_;  // The acts that each rank of each communicator has yet to do.
  std::vector<int> free_to_move_;
};

}  // namespace

void untangle(Script& script, const Job& job) { Rehearsal(script, job).run(); }

}  // namespace weft::cli::recorded
