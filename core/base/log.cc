#include "base/log.h"

#include <fcntl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <system_error>

#include <weft/detail/per_process.hpp>
#include "base/params.h"
#include "base/per_thread.h"

namespace weft::log {
namespace {

using params::Verbosity;

// It stays open across a new configuration and a fork, so that neither empties it.
struct DebugFile {
  std::string path;
  std::unique_ptr<FILE, int (*)(FILE*)> stream;
};
constinit DebugFile* debug_file = nullptr;  // Under Output::mutex.

constinit std::atomic<bool> avoids_standard_output = false;

std::string short_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return {name.data(), std::strcspn(name.data(), ".")};
}

struct Output {
  const std::string host = short_host_name();
  std::atomic<bool> configured = false;
  std::atomic<bool> announced = false;
  std::atomic<int> most = static_cast<int>(Level::notice);  // The last level that is shown.
  std::atomic<unsigned long> subsystems = 0;
  std::atomic<params::LevelNumbering> numbering = params::LevelNumbering::nccl;

  std::mutex mutex;
  std::string file_path;  // As asked for, whether or not it opened.
  FILE* file = nullptr;
};

Output& configured_output() {
  auto& output = per_process<Output>();
  if (!output.configured) configure();
  return output;
}

std::string expand(std::string_view pattern, const std::string& host) {
  std::string path;
  while (!pattern.empty()) {
    const std::string_view next = pattern.substr(0, pattern.front() == '%' ? 2 : 1);
    path += next == "%h"   ? host
            : next == "%p" ? std::to_string(getpid())
            : next == "%%" ? "%"
                           : std::string(next);
    pattern.remove_prefix(next.size());
  }
  return path;
}

// Appends, so that ranks that share the file do not write over each other's lines. As in NCCL it is emptied
// first.
FILE* open_debug_file(const std::string& path) {
  if (debug_file != nullptr && debug_file->path == path) return debug_file->stream.get();
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
  FILE* stream = fd >= 0 ? fdopen(fd, "a") : nullptr;
  if (stream != nullptr) delete std::exchange(debug_file, new DebugFile{path, {stream, std::fclose}});
  return stream;
}

void choose_file(Output& output, const std::string& path) {
  std::unique_lock lock(output.mutex);
  if (std::exchange(output.file_path, path) == path) return;
  output.file = path.empty() ? nullptr : open_debug_file(path);
  if (path.empty() || output.file != nullptr) return;
  const std::string cause = std::generic_category().message(errno);
  lock.unlock();
  warn("{} is ignored: cannot write {}: {}", params::kDebugFile.name(), path, cause);
}

std::string timestamp() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "[%F %T] ", localtime_r(&now, &local));
  return text.data();
}

// NCCL's form, which people's scripts search. It too gives device 0 where there is no GPU.
std::string compose(const Output& output, Level level, std::string_view place, std::string_view text) {
  if (level == Level::version) return std::string(text);
  constexpr std::array kLabels{"WARN", "", "WARN", "INFO", "ABORT", "TRACE"};
  return fmt::format("{}{}:{}:{} [0] {}NCCL {} {}", level < Level::info ? timestamp() : "", output.host,
                     getpid(), gettid(), place, kLabels[static_cast<size_t>(level)], text);
}

// The sink without a lock: stdio has its own, which stays usable in a forked child.
void put(FILE* stream, const std::string& line) {
  using Sink = spdlog::sinks::stdout_sink_base<spdlog::details::console_nullmutex>;
  spdlog::logger logger("weft", std::make_shared<Sink>(stream));
  logger.set_pattern("%v");
  logger.log(spdlog::level::info, line);
}

void write_from(std::string_view place, Level level, unsigned long subsystems, std::string_view text) {
  if (!enabled(level, subsystems)) return;
  auto& output = per_process<Output>();
  const std::string line = compose(output, level, place, text);
  const std::lock_guard lock(output.mutex);
  if (output.file != nullptr) put(output.file, line);
  if (level == Level::notice) {
    put(stderr, line);
  } else if (output.file == nullptr) {
    put(avoids_standard_output ? stderr : stdout, line);
  }
}

struct PluginWarning {
  std::string text;
};

Level level_of(int number) {
  if (configured_output().numbering == params::LevelNumbering::rccl) {
    constexpr int kRcclError = 1;
    number = number == kRcclError ? NCCL_LOG_WARN : number - 1;
  }
  return static_cast<Level>(std::clamp<int>(number, NCCL_LOG_VERSION, NCCL_LOG_TRACE));
}

void relay(Level warnings, int number, unsigned long subsystems, const char* file, int line,
           const char* format, va_list args) noexcept {
  const int plugins_errno = errno;  // For %m, and for what the plugin does next.
  try {
    const Level level = level_of(number);
    char* made = nullptr;
    const bool wanted = format != nullptr && (level == Level::error || enabled(level, subsystems));
    errno = plugins_errno;
    if (!wanted || vasprintf(&made, format, args) < 0) return;
    const std::unique_ptr<char, void (*)(void*)> text(made, std::free);
    if (level == Level::error) {
      per_thread<PluginWarning>().text = text.get();
      // A notice is for users, who have no use for a place in the plugin's source.
      const bool placed = warnings == Level::error && file != nullptr;
      write_from(placed ? fmt::format("{}:{} ", file, line) : "", warnings, subsystems, text.get());
    } else {
      write_from("", level, subsystems, text.get());
    }
  } catch (const std::exception&) {  // No exception may unwind through a plugin.
  }
  errno = plugins_errno;
}

}  // namespace

void configure() {
  auto& output = per_process<Output>();
  output.configured = true;  // First, since reading a parameter may log.
  const std::optional<int64_t> verbosity = params::kDebug.number();
  const bool silenced = verbosity == static_cast<int>(Verbosity::none);
  const bool filed = verbosity >= static_cast<int>(Verbosity::warn);
  choose_file(output, filed ? expand(params::kDebugFile.text().value_or(""), output.host) : "");
  output.most = silenced ? -1 : verbosity.value_or(static_cast<int>(Level::notice));
  output.subsystems = params::kDebugSubsystems.get();
  output.numbering = params::kPluginLogLevels.get();
}

void avoid_standard_output() { avoids_standard_output = true; }

bool enabled(Level level, unsigned long subsystems) {
  const Output& output = configured_output();
  return static_cast<int>(level) <= output.most &&
         (level < Level::info || (subsystems & output.subsystems) != 0);
}

void write(Level level, unsigned long subsystems, std::string_view text) noexcept {
  try {
    write_from("", level, subsystems, text);
  } catch (const std::exception&) {  // There is nowhere to report a failure to log.
  }
}

void announce_version(int rank) {
  const Level level = enabled(Level::info) ? Level::info : Level::version;
  if ((level == Level::version && rank != 0) || per_process<Output>().announced.exchange(true)) return;
  write(level, NCCL_ALL,
        fmt::format("NCCL version {}.{}.{}+weft{}", NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH, WEFT_VERSION));
}

void from_plugin(ncclDebugLogLevel level, unsigned long subsystems, const char* file, int line,
                 const char* format, ...) noexcept {
  va_list args;
  va_start(args, format);
  relay(Level::error, level, subsystems, file, line, format, args);
  va_end(args);
}

void notices_from_plugin(ncclDebugLogLevel level, unsigned long subsystems, const char* file, int line,
                         const char* format, ...) noexcept {
  va_list args;
  va_start(args, format);
  relay(Level::notice, level, subsystems, file, line, format, args);
  va_end(args);
}

std::string take_plugin_warning() { return std::exchange(per_thread<PluginWarning>().text, {}); }

}  // namespace weft::log
