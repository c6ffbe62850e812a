#include "base/thread.h"

#include <pthread.h>

#include <weft/detail/signals_blocked.hpp>

#include "base/error.h"

namespace weft {

std::thread start_thread(const char* name, std::function<void()> body) {
  const detail::SignalsBlocked blocked;
  return std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    try {
      body();
    } catch (const std::exception&) {
      report(current_error());
    }
  });
}

}  // namespace weft
