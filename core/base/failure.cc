#include "base/failure.h"

#include "base/doorbell.h"

namespace weft {

bool Failure::raise(const Error& error) {
  {
    const std::lock_guard lock(mutex_);
    if (error_) return false;
    error_ = error;
    raised_.store(true, std::memory_order_release);
    if (mirror_ != nullptr) std::atomic_ref(*mirror_).store(1);
  }
  Doorbell::of_this_process().ring();
  return true;
}

void Failure::mirror_in(uint32_t* flag) {
  const std::lock_guard lock(mutex_);
  mirror_ = flag;
  if (mirror_ != nullptr && error_) std::atomic_ref(*mirror_).store(1);
}

}  // namespace weft
