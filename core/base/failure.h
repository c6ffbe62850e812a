#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "base/error.h"

namespace weft {

// A communicator's first fatal error, abort included. Every wait reads it; any thread may raise it.
class Failure {
 public:
  // Keeps the error and wakes sleepers. Returns false if an earlier one stands.
  bool raise(const Error& error);

  bool raised() const { return raised_.load(std::memory_order_acquire); }

  // From now on the flag is set to 1 with the failure, for those who cannot read this object. Null ends that.
  void mirror_in(uint32_t* flag);

  // Only once raised.
  const Error& error() const { return *error_; }

  void check() const {
    if (raised()) [[unlikely]] {
      throw Error(error());
    }
  }

 private:
  std::atomic<bool> raised_ = false;
  std::mutex mutex_;
  std::optional<Error> error_;
  uint32_t* mirror_ = nullptr;
};

}  // namespace weft
