#pragma once

#include <cerrno>
#include <string>
#include <system_error>
#include <weft/sdk/common.hpp>

namespace weft::tcp {

using sdk::Error;

// "cannot <action>: <reason>", laid at the peer's door if the reason lies at the far end.
inline Error socket_error(const std::string& action, int reason) {
  const bool remote = reason == ECONNREFUSED || reason == ECONNRESET || reason == EPIPE ||
                      reason == ETIMEDOUT || reason == EHOSTUNREACH || reason == ENETUNREACH;
  return {remote ? ncclRemoteError : ncclSystemError,
          "cannot " + action + ": " + std::generic_category().message(reason)};
}

inline bool means_try_again(int reason) { return reason == EAGAIN || reason == EINTR; }

}  // namespace weft::tcp
