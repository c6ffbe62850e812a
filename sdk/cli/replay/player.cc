#include "replay/player.h"

#include <weft.h>

#include <algorithm>
#include <chrono>

#include "output.h"
#include "replay/words.h"

namespace weft::cli::recorded {
namespace {

uint64_t room_for(const Script& script, Role role) {
  constexpr uint64_t kAlignment = 256;
  return (buffer_bytes(script, role) + kAlignment - 1) / kAlignment * kAlignment;
}

template <typename Body>
double microseconds_for(const Body& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

std::string describe_role(const Script& script, Role role) {
  const Act& act = script.acts[role.act];
  if (!act.moves_data()) {
    return fmt::format("{} of {}", function_name(act.func),
                       describe(act.communicator != nullptr ? *act.communicator : *act.children[0]));
  }
  const Call* own = act.parts[role.part].call;
  return fmt::format("{} of {}, {}", describe_place(*act.row, act.position), describe(*act.communicator),
                     describe(own != nullptr ? *own : *act.row->any_at(act.position)));
}

std::vector<int> ranks_left_behind(const Communicator& parent, const Communicator& child) {
  std::vector<int> ranks;
  for (int rank = 0; rank < parent.ranks(); ++rank) {
    if (child.rank_of(parent.job_ranks[rank]) < 0) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace

uint64_t workspace_bytes(const Script& script, int rank) {
  uint64_t most = kCrewBytes;
  for (const Step& step : script.programs[rank]) {
    uint64_t bytes = 0;
    for (const Role role : step) bytes = std::min(bytes + room_for(script, role), kBeyondAnyMemory);
    most = std::max(most, bytes);
  }
  return most;
}

Player::Player(const Script& script, const Job& job, const Workspace& space, const Crew& crew)
    : script_(script), space_(space), crew_(crew), comms_(job.communicators.size()) {}

Player::~Player() {
  for (ncclComm_t comm : comms_) std::uncaught_exceptions() > 0 ? ncclCommAbort(comm) : ncclCommDestroy(comm);
}

Results Player::play() {
  Results results(script_);
  for (const Step& step : script_.programs[crew_.rank()]) {
    const Act& act = script_.acts[step[0].act];
    try {
      results.note_time(
          step, act.moves_data() ? move_data(step, results) : change_life(act, act.parts[step[0].part]));
    } catch (const Error& error) {
      fail(error.code(), "in {}{}: {}", step.size() > 1 ? "the group of " : "",
           describe_role(script_, step[0]), error.what());
    }
  }
  return results;
}

double Player::move_data(const Step& step, Results& results) {
  const auto comm_of = [&](Role role) { return comms_[script_.acts[role.act].communicator->number]; };
  std::deque<Exchange> exchanges;
  size_t offset = 0;
  for (const Role role : step) {
    exchanges.emplace_back(script_, role, comm_of(role), space_, offset, store_);
    offset += room_for(script_, role);
  }
  const Call* first = script_.acts[step[0].act].parts[step[0].part].call;
  const bool is_group = step.size() > 1 || (first != nullptr && first->group != 0);
  const double microseconds = microseconds_for([&] {
    if (is_group) check(ncclGroupStart());
    ncclResult_t result = ncclSuccess;
    for (const Exchange& exchange : exchanges) {
      if (result == ncclSuccess) result = exchange.issue();
    }
    check(is_group ? ncclGroupEnd() : result);  // The end gives a refused call's error again.
    space_.wait();
  });
  for (size_t i = 0; i < step.size(); ++i) {
    crew_.await(comm_of(step[i]));
    if (exchanges[i].is_right()) continue;
    results.note_wrong(step[i]);
    if (!std::exchange(has_complained_, true))
      complain("rank {}: wrong result of {}", crew_.rank(), printable(describe_role(script_, step[i])));
  }
  return microseconds;
}

// The new communicator's rank 0 makes the id, for those that have no parent to tell them.
ncclUniqueId Player::share_id(const Act& act) {
  ncclUniqueId id{};
  const int maker = act.parts[0].job_rank;
  if (crew_.rank() != maker) return crew_.receive(maker);
  check(act.func == weftFuncInit ? weftGetFreshId(&id)
                                 : ncclCommGetUniqueId(comms_[act.communicator->number], &id));
  for (const Act::Part& part : std::span(act.parts).subspan(1)) crew_.send(id, part.job_rank);
  return id;
}

double Player::change_life(const Act& act, const Act::Part& part) {
  ncclComm_t comm = part.rank >= 0 ? comms_[act.communicator->number] : nullptr;
  const auto own = std::find_if(act.children.begin(), act.children.end(), [&](const Communicator* child) {
    return child->rank_of(part.job_rank) >= 0;
  });
  const Communicator* child = own != act.children.end() ? *own : nullptr;
  const int rank = child != nullptr ? child->rank_of(part.job_rank) : 0;
  ncclComm_t none = nullptr;
  ncclComm_t* made = child != nullptr ? &comms_[child->number] : &none;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  if (child != nullptr && !child->first->name.empty()) config.commName = child->first->name.c_str();
  const ncclUniqueId id =
      act.func == weftFuncInit || act.func == weftFuncGrow ? share_id(act) : ncclUniqueId{};

  return microseconds_for([&] {
    switch (act.func) {
      case weftFuncInit:
        return check(ncclCommInitRankConfig(made, act.parts.size(), id, rank, &config));
      case weftFuncSplit:
        return check(ncclCommSplit(comm, child != nullptr ? own - act.children.begin() : NCCL_SPLIT_NOCOLOR,
                                   rank, made, &config));
      case weftFuncShrink: {
        std::vector<int> excluded = ranks_left_behind(*act.communicator, *act.children[0]);
        return check(
            ncclCommShrink(comm, excluded.data(), excluded.size(), made, &config, NCCL_SHRINK_DEFAULT));
      }
      case weftFuncGrow:
        return check(ncclCommGrow(comm, act.parts.size(), &id, comm != nullptr ? -1 : rank, made, &config));
      case weftFuncSuspend:
        return check(ncclCommSuspend(comm, NCCL_SUSPEND_MEM));
      case weftFuncResume:
        return check(ncclCommResume(comm));
      case weftFuncFinalize:
        return check(ncclCommFinalize(comm));
      default:
        return check(ncclCommDestroy(std::exchange(comms_[act.communicator->number], nullptr)));
    }
  });
}

}  // namespace weft::cli::recorded
