#include "run/descendants.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cctype>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "base/error.h"

namespace weft::cli {
namespace {

std::multimap<pid_t, pid_t> children_by_parent() {
  std::multimap<pid_t, pid_t> children;
  // The /proc of another PID namespace would give the numbers of unrelated processes.
  std::error_code absent;
  if (std::filesystem::read_symlink("/proc/self", absent) != std::to_string(getpid())) return children;

  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string pid = entry.path().filename();
    if (std::isdigit(pid[0]) == 0) continue;
    std::string stat;  // "pid (any name) state parent ...", or nothing if the process has just gone.
    std::getline(std::ifstream(entry.path() / "stat"), stat, '\0');
    std::istringstream fields(stat.substr(stat.rfind(')') + 1));
    char state = 0;
    pid_t parent = 0;
    if (fields >> state >> parent) children.emplace(parent, std::stoi(pid));
  }
  return children;
}

}  // namespace

Descendants::Descendants() {
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) fail_system("adopt orphaned processes");
  inherited_ = living();
}

std::set<pid_t> Descendants::living() const {
  const auto children = children_by_parent();
  std::set<pid_t> found;
  for (std::vector<pid_t> parents{getpid()}; !parents.empty();) {
    auto [child, end] = children.equal_range(parents.back());
    parents.pop_back();
    for (; child != end; ++child) {
      const pid_t pid = child->second;
      if (!inherited_.contains(pid) && found.insert(pid).second) parents.push_back(pid);
    }
  }
  return found;
}

void Descendants::kill_all() const {
  for (bool more = true; more;) {
    more = false;
    for (const pid_t pid : living()) {
      if (kill(pid, SIGKILL) != 0) continue;
      waitpid(pid, nullptr, 0);  // A grandchild is adopted first, and reaped in a later turn.
      more = true;
    }
  }
}

std::string describe_end(int wait_status) {
  if (WIFEXITED(wait_status)) return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  const char* name = sigabbrev_np(signal);  // Real-time signals have none.
  return name != nullptr ? fmt::format("was killed by SIG{} ({})", name, strsignal(signal))
                         : fmt::format("was killed by signal {}", signal);
}

}  // namespace weft::cli
