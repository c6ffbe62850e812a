#include "run/supervisor.h"

#include <sys/wait.h>
#include <unistd.h>

#include "output.h"

namespace weft::cli {
namespace {

constexpr std::chrono::seconds kGrace{3};
constexpr timespec kPollWhileEnding{.tv_nsec = 50'000'000};  // Grandchildren end without a SIGCHLD.
constexpr int kSignalStatus = 128;                           // Plus the signal's number, as in a shell.

bool ignored(int signal) {
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

}  // namespace

Supervisor::Supervisor(bool keep_going) : keep_going_(keep_going) {
  std::signal(SIGCHLD, SIG_DFL);  // Inherited as ignored, it would discard the ranks' statuses.
  sigemptyset(&awaited_);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    if (!ignored(signal)) sigaddset(&awaited_, signal);  // nohup keeps its meaning.
  }
  pthread_sigmask(SIG_BLOCK, &awaited_, &original_mask_);
}

void Supervisor::end_job(int status) {
  if (kill_time_) return;
  status_ = status;
  kill_time_ = std::chrono::steady_clock::now() + kGrace;
}

int Supervisor::wait() {
  while (kill_time_ ? !survivors().empty() : !ranks_.empty()) {
    if (kill_time_) press_survivors();
    siginfo_t signal{};
    if (sigtimedwait(&awaited_, &signal, kill_time_ ? &kPollWhileEnding : nullptr) < 0) continue;
    if (signal.si_signo == SIGCHLD) {
      reap(signal.si_pid);
    } else {
      pass_on(signal);
    }
    if (ranks_.empty() && stop_signal_ != 0) end_job(0);
  }
  // A shell leaves its loop or script only if its child died of the interrupt.
  if (stop_signal_ == SIGINT && status_ == kSignalStatus + SIGINT) {
    pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr);
    std::raise(SIGINT);
  }
  return status_;
}

void Supervisor::pass_on(const siginfo_t& signal) {
  const int number = signal.si_signo;
  // The terminal has already sent these to the whole process group.
  const bool from_keyboard = signal.si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
  for (const auto& [pid, rank] : ranks_) {
    if (!from_keyboard || getpgid(pid) != getpgrp()) kill(pid, number);
  }
  if (number == SIGINT && stop_signal_ == SIGINT) end_job(kSignalStatus + SIGINT);
  if (number != SIGUSR1 && number != SIGUSR2) stop_signal_ = number;
}

// One failure soon makes the peers fail. Of several merged SIGCHLDs the first survives, and names the cause.
void Supervisor::reap(pid_t first_to_end) {
  int wait_status = 0;
  if (waitpid(first_to_end, &wait_status, WNOHANG) > 0) note_end(first_to_end, wait_status);
  for (pid_t pid = 0; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) note_end(pid, wait_status);
}

void Supervisor::note_end(pid_t pid, int wait_status) {
  const auto rank = ranks_.extract(pid);
  if (!rank || kill_time_) return;
  any_succeeded_ |= wait_status == 0;
  const bool goes_on = keep_going_ && stop_signal_ == 0;
  if (wait_status != 0) {
    const char* sequel = goes_on ? "; the other ranks go on" : "; ending the other ranks";
    complain("rank {} (pid {}) {}{}", rank.mapped(), pid, describe_end(wait_status),
             ranks_.empty() ? "" : sequel);
    const int status =
        WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : kSignalStatus + WTERMSIG(wait_status);
    if (!goes_on) return end_job(status);
    if (first_failure_ == 0) first_failure_ = status;
  }
  if (ranks_.empty() && first_failure_ != 0) end_job(any_succeeded_ ? 0 : first_failure_);
}

void Supervisor::press_survivors() {
  const bool overdue = std::chrono::steady_clock::now() >= *kill_time_;
  // Ranks that were told to stop may be cleaning up, which another signal would cut short.
  const bool already_told = terminated_ || (stop_signal_ != 0 && !ranks_.empty());
  if (!overdue && already_told) return;
  for (const pid_t pid : survivors()) kill(pid, overdue ? SIGKILL : SIGTERM);
  terminated_ = true;
}

std::set<pid_t> Supervisor::survivors() const {
  std::set<pid_t> pids = descendants_.living();
  for (const auto& [pid, rank] : ranks_) pids.insert(pid);
  // One that has become another user's, as under sudo, cannot be ended and must not be waited for.
  std::erase_if(pids, [](pid_t pid) { return kill(pid, 0) != 0; });
  return pids;
}

}  // namespace weft::cli
