#pragma once

#include <fmt/core.h>
#include <weft/abi/common.h>

#include <string_view>
#include <utility>

namespace weft::log {

enum class Level {
  notice,  // Something the user should know and no return code tells; shown unless NCCL_DEBUG=NONE.
  error,   // Also returned by some call; shown from NCCL_DEBUG=WARN.
  info,
  trace,
};

bool enabled(Level level);
void write(Level level, unsigned long subsystems, std::string_view text) noexcept;

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::notice, NCCL_ALL, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void info(ncclDebugLogSubSys subsystem, fmt::format_string<Args...> format, Args&&... args) {
  if (enabled(Level::info)) write(Level::info, subsystem, fmt::format(format, std::forward<Args>(args)...));
}

// The ncclDebugLogger_t that plugins get.
[[gnu::format(printf, 5, 6)]] void from_plugin(ncclDebugLogLevel level, unsigned long subsystems,
                                               const char* file, int line, const char* format, ...) noexcept;

// Returns and forgets the last warning that a plugin logged on this thread: its only way to give a reason.
std::string take_plugin_warning();

}  // namespace weft::log
