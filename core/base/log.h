#pragma once

#include <fmt/core.h>
#include <weft/abi/common.h>

#include <string>
#include <string_view>
#include <utility>

namespace weft::log {

// Each but the first is shown from the NCCL_DEBUG of the same number, on standard output as in NCCL.
enum class Level {
  // Something the user should know and no return code tells. It is shown unless NCCL_DEBUG=NONE, so it goes
  // to standard error, where it cannot spoil a program's output.
  notice,
  version,
  error,  // Also returned by some call.
  info,
  abort,
  trace,
};

// Takes NCCL_DEBUG and its relatives as they now stand. The first message does so by itself.
void configure();

// Has the log use standard error in place of standard output, for a program that writes results there.
void avoid_standard_output();

bool enabled(Level level, unsigned long subsystems = NCCL_ALL);
void write(Level level, unsigned long subsystems, std::string_view text) noexcept;

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::notice, NCCL_ALL, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void info(unsigned long subsystems, fmt::format_string<Args...> format, Args&&... args) {
  if (enabled(Level::info, subsystems)) {
    write(Level::info, subsystems, fmt::format(format, std::forward<Args>(args)...));
  }
}

// Once in a process: the line by which NCCL's users see that the log is on.
void announce_version(int rank);

// The ncclDebugLogger_t that plugins get.
[[gnu::format(printf, 5, 6)]] void from_plugin(ncclDebugLogLevel level, unsigned long subsystems,
                                               const char* file, int line, const char* format, ...) noexcept;

// The same for plugins whose warnings are notices, since no call returns their trouble.
[[gnu::format(printf, 5, 6)]] void notices_from_plugin(ncclDebugLogLevel level, unsigned long subsystems,
                                                       const char* file, int line, const char* format,
                                                       ...) noexcept;

// Returns and forgets the last warning that a plugin logged on this thread: its only way to give a reason.
std::string take_plugin_warning();

}  // namespace weft::log
