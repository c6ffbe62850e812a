#pragma once

#include <fmt/core.h>
#include <nccl.h>

#include <cerrno>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace weft {

// The one exception type. Its code is what the C API returns, and its text what ncclGetLastError gives.
class Error : public std::exception {
 public:
  Error(ncclResult_t code, std::string text)
      : code_(code), text_(std::make_shared<std::string>(std::move(text))) {}
  Error(const Error&) = default;  // Never moved from, so there is always a text.
  Error& operator=(const Error&) = default;

  ncclResult_t code() const { return code_; }
  const char* what() const noexcept override { return text_->c_str(); }

 private:
  ncclResult_t code_;
  // Copies pass between threads. ThreadSanitizer can follow this count, but not std::runtime_error's.
  std::shared_ptr<const std::string> text_;
};

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ncclResult_t code, fmt::format_string<Args...> format,
                                                 Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

// Throws ncclSystemError as "cannot <action>: <reason>".
[[noreturn]] void fail_system(std::string_view action, int error_number = errno);

// The exception in flight, whatever its type, as an Error. Call it from a handler.
Error current_error();

// Keeps the text for ncclGetLastError, logs it, and returns the code.
ncclResult_t report(const Error& error) noexcept;

// The calling thread's last reported error, or else the process's.
const char* last_error() noexcept;

}  // namespace weft
