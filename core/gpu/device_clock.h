#pragma once

#include <cstdint>
#include <optional>

namespace weft::gpu {

// Puts a device's times on the host's clock. The host sees each stamp some time after it was made, so the
// one that it has seen soonest tells best how far apart the clocks are. All times are nanoseconds.
class DeviceClock {
 public:
  void notice(uint64_t stamp, uint64_t now) {
    const auto gap = static_cast<int64_t>(now - stamp);
    const auto drift = static_cast<int64_t>((now - noticed_) / kTimeToDriftByOne);
    if (gap_ && gap > *gap_ + drift) return;
    gap_ = gap;
    noticed_ = now;
  }

  // For a stamp that has been noticed.
  uint64_t on_host(uint64_t stamp) const { return stamp + static_cast<uint64_t>(gap_.value_or(0)); }

 private:
  static constexpr uint64_t kTimeToDriftByOne = 10'000;  // Two crystals differ by up to 100 ppm.

  std::optional<int64_t> gap_;
  uint64_t noticed_ = 0;
};

}  // namespace weft::gpu
