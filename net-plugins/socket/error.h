#pragma once

#include <nccl.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace weft::tcp {

// At the ABI its text becomes a warning, and its code the result.
class Error : public std::runtime_error {
 public:
  Error(ncclResult_t code, const std::string& text) : std::runtime_error(text), code_(code) {}
  ncclResult_t code() const { return code_; }

 private:
  ncclResult_t code_;
};

// "cannot <action>: <reason>", laid at the peer's door if the reason lies at the far end.
inline Error socket_error(const std::string& action, int reason) {
  const bool remote = reason == ECONNREFUSED || reason == ECONNRESET || reason == EPIPE ||
                      reason == ETIMEDOUT || reason == EHOSTUNREACH;
  return {remote ? ncclRemoteError : ncclSystemError,
          "cannot " + action + ": " + std::generic_category().message(reason)};
}

inline bool means_try_again(int reason) { return reason == EAGAIN || reason == EINTR; }

}  // namespace weft::tcp
