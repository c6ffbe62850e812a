#include "check/side.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

namespace weft::cli::conformance {

LocalSide::LocalSide(std::string library)
    : library_(std::move(library)),
      shared_(make_shareable_memory("weft-check", sizeof(LastWords)), sizeof(LastWords)) {}

LocalSide::~LocalSide() {
  if (worker_ != 0) reap();
}

void LocalSide::send(const Note& note) {
  if (note.kind == Note::Kind::start) return start(note.text, note.value != 0 ? 1 : 0);
  if (note.kind != Note::Kind::stop) return wire_.send(note);
  // A crash may come to light only after the other worker has complained of its effect.
  if (worker_ != 0) {
    if (const int wait_status = reap(); wait_status != W_EXITCODE(0, SIGKILL)) report_death(wait_status);
  }
  own_notes_.push_back({Note::Kind::stopped, activity()});
}

std::optional<Note> LocalSide::receive() {
  if (worker_ != 0) {
    const bool ended = has_ended();  // A plugin's own children may keep the socket open.
    if (auto note = wire_.receive()) return note;
    if (ended || wire_.fd() < 0) report_death(reap());
  }
  if (own_notes_.empty()) return std::nullopt;
  Note note = std::move(own_notes_.front());
  own_notes_.pop_front();
  return note;
}

void LocalSide::start(const std::string& symbol, int rank) {
  if (worker_ != 0) reap();
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) fail_system("make a socket pair");
  wire_ = Wire(Fd(ends[0]));
  Fd workers_end(ends[1]);
  last_words() = {};

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) fail_system("start a process");
  if (child > 0) {
    worker_ = child;
    ++workers_;
    return;
  }
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(EXIT_FAILURE);
  Interruption::restore_signals();
  dup2(STDERR_FILENO, STDOUT_FILENO);  // What a plugin prints must not get into the report.
  Trial(library_, symbol, rank, Wire(std::move(workers_end)), last_words()).serve();
}

bool LocalSide::has_ended() const {
  siginfo_t end{};
  return waitid(P_PID, worker_, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid != 0;
}

// A process that is already on its way out keeps its own status.
int LocalSide::reap() {
  int wait_status = 0;
  kill(worker_, SIGKILL);
  waitpid(std::exchange(worker_, 0), &wait_status, 0);
  wire_ = Wire(Fd());
  if (--workers_ == 0) descendants_.kill_all();
  return wait_status;
}

void LocalSide::report_death(int wait_status) {
  if (last_words().ends_on_purpose && wait_status == last_words().wait_status) {
    own_notes_.insert(own_notes_.end(), {{Note::Kind::word}, {Note::Kind::passed}});
    return;
  }
  const std::string when = activity().empty() ? "" : " while " + activity();
  own_notes_.push_back({Note::Kind::died, "the process " + describe_end(wait_status) + when});
}

std::string LocalSide::activity() const {
  const auto& text = last_words().activity;
  return {text.data(), strnlen(text.data(), text.size())};
}

}  // namespace weft::cli::conformance
