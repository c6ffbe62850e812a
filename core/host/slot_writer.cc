#include "host/slot_writer.h"

#include <atomic>
#include <bit>

#include "base/waiter.h"
#include "host/copy.h"

namespace weft::host {

void SlotWriter::write(std::byte* slot, std::span<const std::byte> data) {
  constexpr uint32_t kFirstTrials = 16;
  constexpr uint32_t kTimeOneIn = 8;
  constexpr uint32_t kTryTheOtherOneIn = 64;
  constexpr float kReadersHandicap = 1.2F;  // It gets streamed data from memory, which is not timed here.

  SizeClass& size = classes_[std::min<size_t>(std::bit_width(data.size() / kSmallest), classes_.size()) - 1];
  const uint32_t number = size.writes++;
  bool streams = size.streamed.value() * kReadersHandicap < size.cached.value();
  if (number < kFirstTrials) {
    streams = number >= kFirstTrials / 2;
  } else if (number % kTryTheOtherOneIn == 0) {
    streams = !streams;
  }
  const bool is_timed = number < kFirstTrials || number % kTimeOneIn == 0;
  const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
  copy(slot, data.data(), data.size(), streams ? Store::streamed : Store::cached);
  if (streams) finish_streaming();
  if (!is_timed) return;

  std::atomic_thread_fence(std::memory_order_seq_cst);  // Stores count until they have left the core.
  const std::chrono::duration<float, std::nano> took = Clock::now() - start;
  auto& timings = (streams ? size.streamed : size.cached).nanoseconds_per_byte;
  timings = {took.count() / static_cast<float>(data.size()), timings[0]};
}

}  // namespace weft::host
