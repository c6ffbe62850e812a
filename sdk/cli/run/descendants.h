#pragma once

#include <sys/types.h>

#include <set>
#include <string>

namespace weft::cli {

// The processes that descend from this one, through children started after construction. Orphans are adopted,
// so that neither a parent's death nor a new session hides one.
//
// A process group would be simpler, but would cut the ranks off from the terminal.
class Descendants {
 public:
  Descendants();

  std::set<pid_t> living() const;
  void kill_all() const;

 private:
  std::set<pid_t> inherited_;  // Such as the `tee` of `weft run ... > >(tee log)`.
};

// Such as "exited with status 1".
std::string describe_end(int wait_status);

}  // namespace weft::cli
