#pragma once

#include <string>
#include <vector>

namespace weft::cli {

struct LaunchOptions {
  int ranks = 1;
  bool bind = false;
  bool keep_going = false;
  bool drop_in = false;
  std::vector<std::string> command;  // The program, then its arguments.
};

// `weft run`: runs the command as each rank of a job on this machine, and returns the job's exit status.
int launch(LaunchOptions options);

}  // namespace weft::cli
