#include "chaos/round.h"

#include <sched.h>
#include <sys/wait.h>

#include <filesystem>
#include <map>

#include "chaos/actor.h"
#include "chaos/network.h"
#include "chaos/process_tools.h"

namespace weft::test::chaos {
namespace {

using Time = std::chrono::steady_clock::time_point;

constexpr std::chrono::seconds kHang{60};
constexpr std::chrono::seconds kTimeAfterAFailure{8};

Time now() { return std::chrono::steady_clock::now(); }

void prepare_actor(const Plan& plan, int process) {
  const std::string host = host_of(process);
  if (unshare(CLONE_NEWUTS) != 0 || sethostname(host.data(), host.size()) != 0) fail_system("name a host");
  use_device(plan.device);
  const char* machine = plan.route == Route::mixed && process % 2 == 1 ? "odd" : "even";
  setenv("NCCL_HOSTID", process == plan.far_process ? "far" : machine, 1);
  if (plan.route == Route::sockets) setenv("NCCL_SHM_DISABLE", "1", 1);
  setenv("NCCL_BUFFSIZE", plan.buffer_size, 1);
  setenv("WEFT_NETWORK_TIMEOUT", std::to_string(kNetworkTimeout.count()).c_str(), 1);
  setenv("NCCL_NO_CACHE", "WEFT_INIT_TIMEOUT", 1);
  setenv("TMPDIR", "/dev/shm", 1);
  if (chdir("/dev/shm") != 0) fail_system("enter /dev/shm");
}

class Supervisor {
 public:
  Supervisor(const Plan& plan, Tally& tally) : plan_(plan), tally_(tally) {
    sigemptyset(&children_);
    sigaddset(&children_, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &children_, nullptr);
    if (plan.far_process) machines_.emplace();
    for (int process = 0; process < plan.processes; ++process) {
      const pid_t pid = start_child([&] {
        if (process == plan.far_process) machines_->move_to_the_far_one();
        prepare_actor(plan, process);
        perform(plan, *stage_, process);
      });
      living_[pid] = process;
    }
  }

  void watch() {
    while (!living_.empty() && now() < deadline_) {
      const Time next = stopped_.empty() ? deadline_ : std::min(deadline_, stopped_.begin()->first);
      const int64_t wait = std::max<int64_t>((next - now()).count(), 0);
      const timespec limit{wait / 1'000'000'000, wait % 1'000'000'000};
      sigtimedwait(&children_, nullptr, &limit);
      int status = 0;
      for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) hear(pid, status);
      for (; !stopped_.empty() && stopped_.begin()->first <= now(); stopped_.erase(stopped_.begin()))
        kill(stopped_.begin()->second, SIGCONT);
    }
    for (const auto& [pid, process] : living_) {
      ADD_FAILURE() << host_of(process) << " has not ended";
      kill(pid, SIGKILL);
    }
    for (const auto& [pid, process] : living_) waitpid(pid, nullptr, 0);
  }

 private:
  void hear(pid_t pid, int status) {
    ASSERT_TRUE(living_.contains(pid)) << "a rank has left a process behind";
    const int process = living_.at(pid);
    Stage::Place& place = stage_->places[process];
    const Fault* fault = place.armed;
    if (WIFSTOPPED(status)) {
      if (fault == nullptr) return;  // A debugger's doing.
      if (fault->harm == Harm::cut) TwoMachines::cut_silently();
      if (fault->harm == Harm::unplug) TwoMachines::unplug();
      stopped_.emplace(fault->is_cut() ? now() : now() + fault->pause, pid);
    } else {
      living_.erase(pid);
      place.ended = true;
      const bool is_to_die = fault != nullptr && fault->harm == Harm::kill;
      if (status != (is_to_die ? SIGKILL : 0)) {
        ADD_FAILURE() << host_of(process) << " has ended with wait status " << status;
        deadline_ = std::min(deadline_, now() + kTimeAfterAFailure);
      }
    }
    if (fault != nullptr) count(*fault, place);
    place.armed = nullptr;
  }

  void count(const Fault& fault, const Stage::Place& place) {
    const Act act = plan_.steps[place.steps_reached - 1].act;
    ++tally_.struck[static_cast<size_t>(fault.harm)]
                   [fault.in_recovery ? kActNames.size() : static_cast<size_t>(act)];
    if (place.waits_for_it) ++tally_.between_calls;
  }

  const Plan& plan_;
  Tally& tally_;
  Shared<Stage> stage_;
  sigset_t children_{};
  std::optional<TwoMachines> machines_;
  std::map<pid_t, int> living_;
  std::multimap<Time, pid_t> stopped_;  // By when they go on.
  Time deadline_ = now() + kHang;
};

}  // namespace

void supervise_round(const Plan& plan, Tally& tally) {
  enter_empty_machine();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Supervisor(plan, tally).watch();
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "a rank has left a process behind";
  for (const char* folder : {"/dev/shm", "/run"}) {
    for (const auto& file : std::filesystem::directory_iterator(folder))
      ADD_FAILURE() << file << " is left behind";
  }
}

}  // namespace weft::test::chaos
