// What the wrappers of all plugin kinds share: one error type, the host's log, and the guard at the C
// boundary.
#pragma once

#include <weft/abi/common.h>

#include <atomic>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

// Keeps each plugin's copy of the SDK its own, whatever visibility the plugin is compiled with.
#define WEFT_SDK_LOCAL __attribute__((visibility("hidden")))
#define WEFT_SDK_EXPORT __attribute__((visibility("default")))

namespace weft::sdk {

// Thrown from a plugin's function, its text becomes a warning in the host's log, and its code the result.
class Error : public std::runtime_error {
 public:
  Error(ncclResult_t code, const std::string& text) : std::runtime_error(text), code_(code) {}
  ncclResult_t code() const { return code_; }

 private:
  ncclResult_t code_;
};

namespace detail {

WEFT_SDK_LOCAL inline std::atomic<ncclDebugLogger_t> host_logger = nullptr;

WEFT_SDK_LOCAL inline void log(ncclDebugLogLevel level, unsigned long subsystems, std::string_view text,
                               const char* file, int line) noexcept {
  if (const ncclDebugLogger_t logger = host_logger.load()) {
    logger(level, subsystems, file, line, "%.*s", static_cast<int>(text.size()), text.data());
  }
}

}  // namespace detail

// The wrappers call this with the logger that init is given. Until then, messages are dropped.
WEFT_SDK_LOCAL inline void set_logger(ncclDebugLogger_t logger) noexcept {
  if (logger != nullptr) detail::host_logger = logger;
}

WEFT_SDK_LOCAL inline void warn(std::string_view text, const char* file = __builtin_FILE(),
                                int line = __builtin_LINE()) noexcept {
  detail::log(NCCL_LOG_WARN, NCCL_ALL, text, file, line);
}

// Shown with NCCL_DEBUG=INFO, if NCCL_DEBUG_SUBSYS has the subsystem.
WEFT_SDK_LOCAL inline void info(ncclDebugLogSubSys subsystem, std::string_view text,
                                const char* file = __builtin_FILE(), int line = __builtin_LINE()) noexcept {
  detail::log(NCCL_LOG_INFO, subsystem, text, file, line);
}

namespace detail {

// Logs the exception in flight, and gives its result code.
[[gnu::cold]] WEFT_SDK_LOCAL inline ncclResult_t report_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    warn(error.what());
    return error.code() != ncclSuccess ? error.code() : ncclInternalError;
  } catch (const std::invalid_argument& bad_setting) {
    warn(bad_setting.what());
    return ncclInvalidUsage;
  } catch (const std::bad_alloc&) {
    warn("out of memory");
    return ncclSystemError;
  } catch (const std::exception& error) {
    warn(error.what());
    return ncclSystemError;
  } catch (...) {
    warn("the plugin threw something that is not a std::exception");
    return ncclInternalError;
  }
}

}  // namespace detail

// Runs `body`, which returns nothing or a result, and lets no exception out.
template <typename Body>
WEFT_SDK_LOCAL ncclResult_t guard(Body&& body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return ncclSuccess;
    } else {
      return body();
    }
  } catch (...) {
    return detail::report_exception();
  }
}

}  // namespace weft::sdk
