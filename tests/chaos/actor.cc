#include "chaos/actor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>
#include <weft.h>

#include <csignal>
#include <list>
#include <thread>

#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test::chaos {
namespace {

// The supervisor bounds every wait.
void wait_until(const auto& condition) {
  using namespace std::chrono_literals;
  for (auto pause = 100us; !condition(); pause = std::min<decltype(pause)>(2 * pause, 20ms))
    std::this_thread::sleep_for(pause);
}

ncclResult_t outcome(ncclResult_t result, ncclComm_t comm) {
  if (result == ncclInProgress) wait_until([&] { return (result = state_of(comm)) != ncclInProgress; });
  return result;
}

Member seat_in(const Team& team, int process) {
  return {nullptr, rank_in(team, process), static_cast<int>(team.size())};
}

void abandon(Member& member) { EXPECT_OK(ncclCommAbort(std::exchange(member.comm, nullptr))); }
void destroy(Member& member) { EXPECT_OK(ncclCommDestroy(std::exchange(member.comm, nullptr))); }

// The calls of one group. Every rank throws the dice alike.
std::vector<Call> choose_calls(Dice& dice, const Member& member) {
  Call call{.kind = dice.pick(kCollectives),
            .count = dice.scale(1, on_gpu() ? 5'000 : 40'000),
            .type = dice.pick(std::array{ncclFloat32, ncclInt8, ncclInt64, ncclBfloat16}),
            .op = dice.pick(std::array{ncclSum, ncclMax}),
            .root = dice.below(member.size),
            .in_place = dice.one_in(2),
            .memory = dice.pick(std::array{Memory::heap, Memory::unaligned, Memory::registered}),
            .seed = dice.next()};
  if (!dice.one_in(3) || member.size == 1) return {call};
  const int distance = 1 + dice.below(member.size - 1);
  std::vector<Call> ring{call, call};
  ring[0].kind = Kind::send;
  ring[0].root = (member.rank + distance) % member.size;
  ring[1].kind = Kind::recv;
  ring[1].root = (member.rank + member.size - distance) % member.size;
  return ring;
}

class Actor {
 public:
  Actor(const Plan& plan, Stage& stage, int process)
      : plan_(plan), stage_(stage), process_(process), place_(stage.places[process]) {
    config_.blocking = plan.blocking;
  }

  void perform() {
    for (const Step& step : plan_.steps) {
      if (rank_in(step.cast(), process_) < 0 || testing::Test::HasFailure()) continue;
      begin(step);
      constexpr std::array kActs{&Actor::init,   &Actor::work, &Actor::split,
                                 &Actor::shrink, &Actor::grow, &Actor::tear_down};
      (this->*kActs[static_cast<size_t>(step.act)])();
      const bool is_over = step.act == Act::init || step.act == Act::teardown || me_.comm == nullptr;
      if (!is_over && step.dooms(process_) && fault_ == nullptr) {
        EXPECT_FALSE(!has_failed_ && seems_to_work(me_));
      } else if (!is_over && step.dooms_any(step.before)) {
        recover();
      }
    }
    abandon(me_);
    say("has ended");
  }

 private:
  void say(const std::string& words) const {
    const auto now = std::chrono::steady_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
    dprintf(STDOUT_FILENO, "%s",
            fmt::format("{:5} ms {} {}\n", now % 100'000, host_of(process_), words).c_str());
  }

  size_t step_number() const { return step_ - plan_.steps.data(); }

  // The ranks are kept in step only so far that all know in which one a peer was lost.
  void begin(const Step& step) {
    step_ = &step;
    dice_ = Dice(step.seed);
    fault_ = step.fault_of(process_);
    has_failed_ = false;
    const int reached = place_.steps_reached = static_cast<int>(step_number()) + 1;
    for (const int peer : step.dooms_any(step.cast()) ? step.cast() : Team())
      wait_until([&] { return stage_.places[peer].steps_reached >= reached || stage_.places[peer].ended; });
    say(fmt::format("begins {}", kActNames[static_cast<size_t>(step.act)]));
  }

  // For a cut the process stops itself, and goes on once the supervisor has made it.
  void arm(bool in_recovery = false) {
    if (fault_ == nullptr || fault_->in_recovery != in_recovery) return;
    const Fault& fault = *std::exchange(fault_, nullptr);
    place_.waits_for_it = false;
    place_.armed = &fault;
    sigevent event{.sigev_signo = fault.harm == Harm::kill ? SIGKILL : SIGSTOP, .sigev_notify = SIGEV_SIGNAL};
    const itimerspec once{.it_value = {0, fault.delay.count() * 1000}};
    timer_t timer{};
    ASSERT_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    ASSERT_EQ(timer_settime(timer, 0, &once, nullptr), 0);
  }

  void await_fault() {
    arm();
    place_.waits_for_it = true;
    wait_until([&] { return place_.armed == nullptr; });
  }

  bool is_gone(int process) const {
    return step_->dooms(process) || (step_->act == Act::shrink && rank_in(step_->intended, process) < 0);
  }

  // Returns whether it is a success. Any error must name a rank that the step takes away, and no other.
  bool judge(ncclResult_t result) {
    if (result == ncclSuccess) return true;
    has_failed_ = true;
    const std::string text = ncclGetLastError(nullptr);
    say(fmt::format("got error {}: {}", static_cast<int>(result), text));
    EXPECT_TRUE(step_->dooms_any(step_->cast())) << "no rank is lost in this step";
    EXPECT_TRUE(result == ncclRemoteError || result == ncclTimeout);
    if (step_->dooms(process_)) return false;  // To one that is cut off, the others are.
    // A rank that comes to a rendezvous which is over has nobody to ask, and can only name its host.
    const bool has_parent = step_->act != Act::init && me_.comm != nullptr;
    if (text.find("rendezvous") != text.npos && (!has_parent || text.find("node-") != text.npos))
      return false;
    bool is_named = false;
    for (const int process : step_->cast()) {
      const bool by_host = text.find(host_of(process)) != text.npos;
      const std::string rank = fmt::format("rank {}", rank_in(step_->cast(), process));
      EXPECT_TRUE(!by_host || is_gone(process)) << host_of(process) << " is blamed, and has done nothing";
      is_named |= is_gone(process) && (by_host || failed(result, ncclTimeout, {rank}));
    }
    EXPECT_TRUE(is_named);
    return false;
  }

  bool run(const Member& member, const std::vector<Call>& calls, bool arms = false) {
    std::list<Operation> operations;
    for (const Call& call : calls) operations.emplace_back(member, call);
    if (arms) arm();
    const bool is_group = calls.size() > 1;
    if (is_group) ncclGroupStart();
    ncclResult_t result = ncclSuccess;
    for (Operation& operation : operations) result = operation.issue(usual_stream(member));
    if (is_group) result = ncclGroupEnd();
    if (!judge(outcome(finish(outcome(result, member.comm), member), member.comm))) {
      drain(member);
      return false;
    }
    for (const Operation& operation : operations) operation.verify();
    return true;
  }

  void run_some(const Member& member, bool arms) {
    Dice dice(dice_.next());
    const int count = 1 + dice.below(5);
    const int fateful = dice.below(count);
    for (int i = 0; i < count && run(member, choose_calls(dice, member), arms && i == fateful);) ++i;
  }

  // It succeeds only if every rank has the communicator, and is alive.
  bool confirm(const Member& member) {
    Member found;
    EXPECT_OK(ncclCommCount(member.comm, &found.size));
    EXPECT_OK(ncclCommUserRank(member.comm, &found.rank));
    EXPECT_EQ(std::pair(found.rank, found.size), std::pair(member.rank, member.size));
    return run(member, {{.count = 7, .seed = step_->seed}});
  }

  // One that is cut off may have got its peers' part of one call before.
  bool seems_to_work(const Member& member) {
    return confirm(member) && (!step_->dooms(process_) || confirm(member));
  }

  // The first of the team makes it. There is none if that one fails to.
  std::optional<ncclUniqueId> share_id(Stage::Notice& notice, const Team& team) {
    using enum Stage::Notice::State;
    if (team.front() == process_) {
      const ncclResult_t made =
          me_.comm != nullptr ? ncclCommGetUniqueId(me_.comm, &notice.id) : ncclGetUniqueId(&notice.id);
      notice.state = judge(made) ? posted : withheld;
    }
    wait_until([&] { return notice.state != pending || stage_.places[team.front()].ended; });
    return notice.state == posted ? std::optional(notice.id) : std::nullopt;
  }

  // Only the deadline can name one that dies before it comes. Any other wait for it counts as a hang.
  // One that is merely stopped must be in time.
  void expect_absence(bool expected) const {
    std::chrono::seconds patience(expected ? 3 : 600);
    for (const Fault& fault : step_->faults) {
      if (!fault.is_fatal()) patience += std::chrono::ceil<std::chrono::seconds>(fault.pause);
    }
    setenv("WEFT_INIT_TIMEOUT", std::to_string(patience.count()).c_str(), 1);
  }

  Member join(Stage::Notice& notice, const Team& team) {
    Member member = seat_in(team, process_);
    if (team.front() == process_) arm();
    const auto id = share_id(notice, team);
    arm();
    if (!id) return member;
    const ncclResult_t result = ncclCommInitRankConfig(&member.comm, member.size, *id, member.rank, &config_);
    if (!judge(outcome(result, member.comm))) abandon(member);
    return member;
  }

  void init() {
    const bool is_doomed = step_->dooms_any(step_->before);
    expect_absence(is_doomed);
    me_ = join(stage_.notices[step_number()], step_->before);
    await_fault();
    expect_absence(false);
    if (!is_doomed) return;
    EXPECT_FALSE(me_.comm != nullptr && seems_to_work(me_));
    abandon(me_);
    if (!step_->dooms(process_)) me_ = join(stage_.notices.back(), step_->after);
    EXPECT_TRUE(step_->dooms(process_) || (me_.comm != nullptr && confirm(me_)));
  }

  void work() {
    run_some(me_, true);
    await_fault();
  }

  void split() {
    std::array<Team, 3> teams;  // The last takes no part.
    for (const int process : step_->before) {
      Team& team = teams[dice_.one_in(6) ? 2 : dice_.below(2)];
      team.insert(team.begin() + dice_.below(team.size() + 1), process);
    }
    int color = 0;
    while (rank_in(teams[color], process_) < 0) ++color;
    Member child = seat_in(teams[color], process_);
    arm();
    const ncclResult_t result =
        ncclCommSplit(me_.comm, color == 2 ? NCCL_SPLIT_NOCOLOR : color, child.rank, &child.comm, nullptr);
    if (judge(outcome(result, me_.comm)) && color != 2) run_some(child, false);
    destroy(child);
    await_fault();
  }

  // The child takes over unless a rank is lost, when it must fail.
  void move_to(Member& child) {
    const bool is_doomed = step_->dooms_any(step_->cast());
    if (!is_doomed) destroy(me_);
    await_fault();
    EXPECT_EQ(child.comm != nullptr && seems_to_work(child), !is_doomed);
    if (is_doomed) return abandon(child);
    me_ = child;
  }

  void shrink() {
    if (is_gone(process_) && !step_->dooms(process_)) return destroy(me_);
    int leaver = 0;
    while (rank_in(step_->intended, step_->before[leaver]) >= 0) ++leaver;
    Member child = seat_in(step_->intended, process_);
    arm();
    judge(outcome(ncclCommShrink(me_.comm, &leaver, 1, &child.comm, nullptr, NCCL_SHRINK_DEFAULT), me_.comm));
    move_to(child);
  }

  void grow() {
    const bool is_new = me_.comm == nullptr;
    const bool needs_id = dice_.one_in(2) || is_new || me_.rank == 0;
    Member child = seat_in(step_->intended, process_);
    expect_absence(step_->dooms(step_->intended.back()) || (is_new && step_->dooms_any(step_->before)));
    if (!is_new) arm();
    const auto id = needs_id ? share_id(stage_.notices[step_number()], step_->before) : std::nullopt;
    arm();
    if (id || !needs_id) {
      const ncclResult_t result = ncclCommGrow(me_.comm, child.size, id ? &*id : nullptr,
                                               is_new ? child.rank : -1, &child.comm, &config_);
      if (!judge(outcome(result, child.comm))) abandon(child);
    }
    expect_absence(false);
    move_to(child);
  }

  void tear_down() {
    run_some(me_, dice_.one_in(3));
    arm();
    if (!has_failed_ && dice_.one_in(2)) judge(outcome(ncclCommFinalize(me_.comm), me_.comm));
    has_failed_&& process_ % 2 == 0 ? abandon(me_) : destroy(me_);
    await_fault();
  }

  std::vector<int> lost_ranks() const {
    std::vector<int> lost(me_.size);
    int count = 0;
    EXPECT_OK(weftCommGetLostRanks(me_.comm, lost.data(), me_.size, &count));
    lost.resize(count);
    for (const int rank : lost)
      EXPECT_TRUE(is_gone(step_->before[rank])) << "rank " << rank << " is not lost";
    return lost;
  }

  // As docs/api.md has it: the survivors learn whom to exclude from the library alone.
  void recover() {
    Dice dice(step_->seed + process_);
    if (!has_failed_ && dice.one_in(2)) {
      wait_until([&] { return state_of(me_.comm) != ncclSuccess; });
      judge(state_of(me_.comm));
    }
    EXPECT_FALSE(!has_failed_ && confirm(me_));
    if (dice.one_in(4)) {
      EXPECT_OK(outcome(ncclCommRevoke(me_.comm, NCCL_REVOKE_DEFAULT), me_.comm));
    }
    wait_until([&] { return !lost_ranks().empty(); });
    while (!testing::Test::HasFailure() && !try_to_shrink()) {
    }
  }

  bool try_to_shrink() {
    std::vector<int> lost = lost_ranks();
    say(fmt::format("excludes rank {}", fmt::join(lost, " and ")));
    Team rest = step_->before;
    for (const int rank : lost) std::erase(rest, step_->before[rank]);
    Member child = seat_in(rest, process_);
    arm(true);
    const ncclResult_t result = outcome(ncclCommShrink(me_.comm, lost.data(), static_cast<int>(lost.size()),
                                                       &child.comm, nullptr, NCCL_SHRINK_ABORT),
                                        me_.comm);
    const bool is_made = judge(result);
    await_fault();
    const bool works = is_made && confirm(child);
    if (works) std::swap(me_, child);
    abandon(child);
    EXPECT_TRUE(!works || rest == step_->after);
    return works;
  }

  const Plan& plan_;
  Stage& stage_;
  int process_;
  Stage::Place& place_;
  ncclConfig_t config_ = NCCL_CONFIG_INITIALIZER;
  Member me_;
  const Step* step_ = nullptr;
  const Fault* fault_ = nullptr;  // Its own in this step, until that is armed.
  Dice dice_{0};
  bool has_failed_ = false;
};

}  // namespace

void perform(const Plan& plan, Stage& stage, int process) {
  set_device(device_of_rank(process));
  Member alone;
  ASSERT_OK(ncclCommInitAll(&alone.comm, 1, on_gpu() ? &alone.device : nullptr));
  check(alone);
  destroy(alone);
  if (on_gpu()) free_spare_gpu_memory();
  Resources warm = Resources::held();
  wait_until([&] {  // Device memory is freed in the background.
    std::this_thread::sleep_for(std::chrono::milliseconds(on_gpu() ? 20 : 0));
    return std::exchange(warm, Resources::held()).within(warm);
  });

  Actor(plan, stage, process).perform();

  if (on_gpu()) free_spare_gpu_memory();
  EXPECT_TRUE(eventually([&] { return Resources::held().within(warm); }))
      << host_of(process) << " holds " << Resources::held() << ", up from " << warm;
}

}  // namespace weft::test::chaos
