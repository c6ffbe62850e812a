#pragma once

namespace weft::cli {

struct StatusOptions {
  int pid = 0;  // 0 for all the user's jobs on this machine.
  bool json = false;
};

// Returns the exit status.
int show_status(const StatusOptions& options);

}  // namespace weft::cli
