#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <array>
#include <cstdarg>
#include <cstdio>

#include "base/params.h"
#include "base/per_process.h"
#include "base/per_thread.h"

namespace weft::log {
namespace {

struct Output {
  Output() {
    std::array<char, HOST_NAME_MAX + 1> host{};
    gethostname(host.data(), host.size() - 1);
    logger.set_pattern("%v");
    prefix = fmt::format("{}:{}", host.data(), getpid());
    // Read without a warning, which would need this logger.
    verbosity = params::kDebug.parsed().value_or(params::kDebug.fallback());
  }

  // The sink without a lock: stdio has its own, which stays usable in a forked child.
  spdlog::logger logger{"weft", std::make_shared<spdlog::sinks::stderr_sink_st>()};
  std::mutex mutex;
  std::string prefix;
  params::Verbosity verbosity;
};

struct PluginWarning {
  std::string text;
};

}  // namespace

bool enabled(Level level) {
  using enum params::Verbosity;
  constexpr std::array kNeeded{version, warn, info, trace};
  return per_process<Output>().verbosity >= kNeeded[static_cast<size_t>(level)];
}

void write(Level level, unsigned long /*subsystems*/, std::string_view text) noexcept {
  try {
    if (!enabled(level)) return;
    constexpr std::array kLabels{"WARN", "WARN", "INFO", "TRACE"};
    auto& output = per_process<Output>();
    const std::lock_guard lock(output.mutex);
    output.logger.info("{}:{} NCCL {} {}", output.prefix, gettid(), kLabels[static_cast<size_t>(level)],
                       text);
  } catch (const std::exception&) {  // There is nowhere to report a failure to log.
  }
}

void from_plugin(ncclDebugLogLevel level, unsigned long subsystems, const char* /*file*/, int /*line*/,
                 const char* format, ...) noexcept {
  try {
    const Level ours = level <= NCCL_LOG_WARN   ? Level::error
                       : level == NCCL_LOG_INFO ? Level::info
                                                : Level::trace;
    if (format == nullptr || (ours != Level::error && !enabled(ours))) return;
    std::array<char, 1024> text{};
    va_list args;
    va_start(args, format);
    std::vsnprintf(text.data(), text.size(), format, args);
    va_end(args);
    if (level == NCCL_LOG_WARN) per_thread<PluginWarning>().text = text.data();
    write(ours, subsystems, text.data());
  } catch (const std::exception&) {  // No exception may unwind through a plugin.
  }
}

std::string take_plugin_warning() { return std::exchange(per_thread<PluginWarning>().text, {}); }

}  // namespace weft::log
