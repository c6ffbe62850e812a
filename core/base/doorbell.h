#pragma once

#include <chrono>
#include <cstdint>

#include "base/memory.h"

namespace weft {

// What a process's waiting threads sleep on. There is one for the process, because one wait can span
// communicators, and it lies in shareable memory so that peers can ring it.
class Doorbell {
 public:
  static Doorbell& of_this_process();

  Doorbell();
  explicit Doorbell(const Fd& peers);

  // Empty where the process cannot make shareable memory.
  const Fd& shareable() const { return shareable_; }

  // Read this before the last look at the condition, and pass it to sleep.
  uint32_t rings() const;
  void sleep(uint32_t rings_seen, std::chrono::microseconds limit) const;
  void ring() const;

 private:
  uint32_t* word() const { return reinterpret_cast<uint32_t*>(page_.data()); }

  Fd shareable_;
  Mapping page_;
};

}  // namespace weft
