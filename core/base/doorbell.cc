#include "base/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>

#include <weft/detail/per_process.hpp>
#include "base/error.h"

namespace weft {

Doorbell& Doorbell::of_this_process() { return per_process<Doorbell>(); }

Doorbell::Doorbell() {
  try {
    shareable_ = make_shareable_memory("weft-doorbell", sizeof(uint32_t));
    page_ = Mapping(shareable_, sizeof(uint32_t));
  } catch (const Error&) {  // The process's own threads can still ring it, and its links take the network.
    shareable_ = Fd();
    page_ = Mapping(sizeof(uint32_t));
  }
}

Doorbell::Doorbell(const Fd& peers) : page_(peers, sizeof(uint32_t)) {}

uint32_t Doorbell::rings() const { return std::atomic_ref(*word()).load(); }

void Doorbell::sleep(uint32_t rings_seen, std::chrono::microseconds limit) const {
  const timespec timeout{limit.count() / 1'000'000, limit.count() % 1'000'000 * 1000};
  syscall(SYS_futex, word(), FUTEX_WAIT, rings_seen, &timeout, nullptr, 0);
}

void Doorbell::ring() const {
  std::atomic_ref(*word()).fetch_add(1);
  syscall(SYS_futex, word(), FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace weft
