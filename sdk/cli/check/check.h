// `weft check`: holds every table of a plugin library to the rules of its kind.
#pragma once

#include <string>
#include <vector>

namespace weft::cli {

struct CheckOptions {
  std::string library;
  std::vector<std::string> tables;  // All, if empty.
  std::vector<std::string> rules;   // The same.
  int timeout_seconds = 20;
  bool json = false;
  std::string listen;
  std::string connect;
};

// Returns the exit status.
int check_library(const CheckOptions& options);

}  // namespace weft::cli
