#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <string>
#include <utility>

#include "base/error.h"

namespace weft::cli {

// Others' text must not forge lines or steer the terminal.
inline std::string printable(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return std::iscntrl(c) != 0; }, ' ');
  return text;
}

// One line of results, flushed so that a pipe or a job's log shows it at once.
template <typename... Args>
void print_line(fmt::format_string<Args...> format, Args&&... args) {
  if (std::puts(fmt::format(format, std::forward<Args>(args)...).c_str()) < 0 || std::fflush(stdout) != 0) {
    fail_system("write to standard output");
  }
}

// One line on standard error, in a single write so that the lines of several ranks do not mix.
template <typename... Args>
void complain(fmt::format_string<Args...> format, Args&&... args) {
  std::fputs(("weft: " + fmt::format(format, std::forward<Args>(args)...) + "\n").c_str(), stderr);
}

}  // namespace weft::cli
