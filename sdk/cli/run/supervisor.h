#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <map>
#include <optional>
#include <set>

#include "run/descendants.h"

namespace weft::cli {

// Watches the ranks of one job. It blocks the signals that it passes on, so make it before the first fork.
class Supervisor {
 public:
  // With `keep_going`, a rank's failure ends no other rank, and the job succeeds if any rank does.
  explicit Supervisor(bool keep_going);

  // A child's signal mask, as it was before construction.
  const sigset_t& original_mask() const { return original_mask_; }

  void watch(pid_t pid, int rank) { ranks_.emplace(pid, rank); }

  // Ends the ranks and their descendants; wait() will return `status`, unless an earlier failure has set one.
  void end_job(int status);

  // Returns the launcher's exit status once every rank is gone, and after a failure every descendant too.
  int wait();

 private:
  void pass_on(const siginfo_t& signal);
  void reap(pid_t first_to_end);
  void note_end(pid_t pid, int wait_status);
  void press_survivors();
  std::set<pid_t> survivors() const;

  bool keep_going_;
  sigset_t awaited_{};
  sigset_t original_mask_{};
  Descendants descendants_;
  std::map<pid_t, int> ranks_;  // Those not yet reaped.
  int stop_signal_ = 0;         // The last request from outside to stop.
  int status_ = 0;
  int first_failure_ = 0;
  bool any_succeeded_ = false;
  std::optional<std::chrono::steady_clock::time_point> kill_time_;  // Set once the job is being ended.
  bool terminated_ = false;
};

}  // namespace weft::cli
