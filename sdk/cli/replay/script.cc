#include "replay/script.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "replay/words.h"

namespace weft::cli::recorded {
namespace {

int job_rank_of(const Call& call) { return call.seat->communicator->job_ranks[call.seat->rank]; }

bool has_failed(const Call* call) { return call != nullptr && call->result && !call->succeeded(); }

// Whether `call` could have made that child.
bool could_make(const Call& call, const Communicator& child) {
  const Communicator& parent = *call.seat->communicator;
  if (call.func == weftFuncGrow) {
    return child.first->parent == 0 && child.ranks() > parent.ranks() &&
           static_cast<uint64_t>(child.ranks()) == call.count &&
           std::equal(parent.job_ranks.begin(), parent.job_ranks.end(), child.job_ranks.begin());
  }
  if (child.first->parent != parent.first->instance) return false;
  std::vector<int> places;
  places.reserve(child.job_ranks.size());
  for (const int member : child.job_ranks) places.push_back(parent.rank_of(member));
  if (std::count(places.begin(), places.end(), -1) > 0) return false;
  return call.func == weftFuncSplit ||
         (child.ranks() < parent.ranks() && std::is_sorted(places.begin(), places.end()));
}

class Author {
 public:
  explicit Author(const Job& job) : job_(job), births_(job.communicators.size()) {}

  Script write() && {
    for (const Row& row : job_.rows) cast_row(row);
    for (const auto& process : job_.processes) cast_life_cycle(*process);
    script_.programs.resize(job_.ranks);
    for (const auto& process : job_.processes) line_up(*process);
    return std::move(script_);
  }

 private:
  uint32_t add(Act act) {
    script_.acts.push_back(std::move(act));
    return script_.acts.size() - 1;
  }

  static Act act_at(const Row& row, size_t position) {
    const auto func = static_cast<weftFunc_t>(row.any_at(position)->func);
    Act act{func == weftFuncRecv ? weftFuncSend : func, row.communicator, {}, {}, &row, position};
    act.parts.reserve(row.parties.size());
    for (const Row::Party& party : row.parties)
      act.parts.push_back({row.communicator->job_ranks[party.rank], party.rank, party.at(position)});
    return act;
  }

  void cast_row(const Row& row) {
    if (row.kind != Row::Kind::chores) {
      first_acts_[&row] = script_.acts.size();
      for (size_t position = 0; position < row.agreed; ++position) add(act_at(row, position));
      return;
    }
    weftFunc_t next = weftFuncSuspend;
    for (size_t position = 0; position < row.agreed; ++position) {
      const Act act = act_at(row, position);
      const auto failed = [](const Act::Part& part) { return has_failed(part.call); };
      if (act.func != next || std::any_of(act.parts.begin(), act.parts.end(), failed)) continue;
      note_roles(add(act));
      next = next == weftFuncSuspend ? weftFuncResume : weftFuncSuspend;
    }
  }

  void note_roles(uint32_t act) {
    const std::vector<Act::Part>& parts = script_.acts[act].parts;
    for (uint32_t part = 0; part < parts.size(); ++part) {
      if (parts[part].call != nullptr) roles_[parts[part].call] = {act, part};
    }
  }

  // A communicator comes from the oldest call before its Init that could have made it.
  void cast_life_cycle(const Process& process) {
    std::vector<const Call*> expecting;
    std::set<const Seat*> seated;
    for (const Call& call : process.calls) {
      const Communicator& communicator = *call.seat->communicator;
      if (seated.insert(call.seat).second) {
        const auto maker = std::find_if(expecting.begin(), expecting.end(), [&](const Call* one) {
          return job_rank_of(*one) == job_rank_of(call) && could_make(*one, communicator);
        });
        const bool has_maker = maker != expecting.end();
        cast_birth(communicator, has_maker ? **maker : call, has_maker);
        if (has_maker) expecting.erase(maker);
      }
      const bool makes_child = (call.func == weftFuncSplit && call.peer >= 0) ||
                               call.func == weftFuncShrink || call.func == weftFuncGrow;
      if (makes_child && !has_failed(&call)) expecting.push_back(&call);

      const bool is_ending = call.func == weftFuncDestroy || call.func == weftFuncAbort;
      if (is_ending || (call.func == weftFuncFinalize && call.succeeded())) {
        note_roles(add({is_ending ? weftFuncDestroy : weftFuncFinalize,
                        &communicator,
                        {{job_rank_of(call), call.seat->rank, &call}}}));
      }
    }
  }

  void cast_birth(const Communicator& child, const Call& call, bool is_of_parent) {
    std::optional<uint32_t>& birth = births_[child.number];
    if (!birth && is_of_parent && call.func == weftFuncSplit) birth = join_split(child, call);
    if (!birth) birth = add({weftFuncInit, nullptr, {}, {&child}});
    Act& act = script_.acts[*birth];
    if (act.func == weftFuncSplit) return;
    for (size_t rank = act.parts.size(); rank < child.job_ranks.size(); ++rank)
      act.parts.push_back({child.job_ranks[rank]});

    // A Grow's newcomer knows only of an Init, and its file may have come first.
    const Communicator* parent = call.seat->communicator;
    if (is_of_parent && act.func == weftFuncInit && call.func != weftFuncSplit && !descends(*parent, child)) {
      act.func = static_cast<weftFunc_t>(call.func);
      act.communicator = parent;
      for (Act::Part& part : act.parts) part.rank = parent->rank_of(part.job_rank);
    }
    if (call.func != act.func && call.func != weftFuncInit) return;
    const auto part = static_cast<uint32_t>(child.rank_of(job_rank_of(call)));
    act.parts[part].call = &call;
    roles_[&call] = {*birth, part};
  }

  bool descends(const Communicator& communicator, const Communicator& ancestor) const {
    const Communicator* one = &communicator;
    while (one != nullptr && one != &ancestor) one = script_.acts[*births_[one->number]].communicator;
    return one != nullptr;
  }

  // Nothing if a rank of the child is in another child of that Split.
  std::optional<uint32_t> join_split(const Communicator& child, const Call& call) {
    if (call.position >= call.row->agreed) return std::nullopt;
    if (!roles_.contains(&call)) note_roles(add(act_at(*call.row, call.position)));
    const uint32_t number = roles_[&call].act;
    std::vector<const Communicator*>& siblings = script_.acts[number].children;
    for (const Communicator* sibling : siblings) {
      for (const int member : child.job_ranks) {
        if (sibling->rank_of(member) >= 0) return std::nullopt;
      }
    }
    siblings.push_back(&child);
    return number;
  }

  std::optional<Role> role_of(const Call& call) const {
    if (call.row != nullptr && call.row->kind != Row::Kind::chores && call.position < call.row->agreed) {
      return Role{static_cast<uint32_t>(first_acts_.at(call.row) + call.position),
                  static_cast<uint32_t>(call.party())};
    }
    const auto role = roles_.find(&call);
    return role != roles_.end() ? std::optional(role->second) : std::nullopt;
  }

  void line_up(const Process& process) {
    std::map<std::pair<int, uint32_t>, size_t> steps_of_groups;
    std::set<const Seat*> seated;
    for (const Call& call : process.calls) {
      const int job_rank = job_rank_of(call);
      if (seated.insert(call.seat).second) line_up_birth(*call.seat->communicator, job_rank);
      const std::optional<Role> role = role_of(call);
      if (!role) {
        if (call.func != weftFuncInit) ++script_.left_out[function_name(call.func)];
        continue;
      }
      std::vector<Step>& program = script_.programs[job_rank];
      size_t step = program.size();
      if (call.group != 0 && script_.acts[role->act].moves_data())
        step = steps_of_groups.try_emplace({job_rank, call.group}, step).first->second;
      if (step == program.size()) program.emplace_back();
      program[step].push_back(*role);
    }
  }

  // Whatever was recorded, a communicator is made before it is used. Only a role's first place counts.
  void line_up_birth(const Communicator& communicator, int job_rank) {
    std::vector<Step>& program = script_.programs[job_rank];
    const size_t end = program.size();
    for (const Communicator* one = &communicator; one != nullptr && one->rank_of(job_rank) >= 0;) {
      if (!lined_up_.emplace(one, job_rank).second) break;
      const uint32_t birth = *births_[one->number];
      const Act& act = script_.acts[birth];
      const int part = (act.func == weftFuncSplit ? act.communicator : one)->rank_of(job_rank);
      program.insert(program.begin() + end, Step{Role{birth, static_cast<uint32_t>(part)}});
      one = act.communicator;
    }
  }

  const Job& job_;
  Script script_;
  std::unordered_map<const Row*, size_t> first_acts_;
  std::unordered_map<const Call*, Role> roles_;  // Of life-cycle calls.
  std::vector<std::optional<uint32_t>> births_;  // The act that makes each communicator.
  std::set<std::pair<const Communicator*, int>> lined_up_;
};

}  // namespace

Script write_script(const Job& job) { return Author(job).write(); }

}  // namespace weft::cli::recorded
