#include "base/failure.h"

#include "base/doorbell.h"

namespace weft {

bool Failure::raise(const Error& error) {
  {
    const std::lock_guard lock(mutex_);
    if (error_) return false;
    error_ = error;
    raised_.store(true, std::memory_order_release);
  }
  Doorbell::of_this_process().ring();
  return true;
}

}  // namespace weft
