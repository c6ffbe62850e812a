#include "host/slot_writer.h"

#include <atomic>
#include <bit>

#include "base/waiter.h"
#include "host/copy.h"

namespace weft::host {
namespace {

constexpr uint32_t kFirstTrials = 16;
constexpr uint32_t kTimeOneIn = 8;
constexpr uint32_t kTryTheOtherOneIn = 64;
constexpr float kReadersHandicap = 1.2F;  // It gets streamed data from memory, which is not timed here.

}  // namespace

bool SlotWriter::SizeClass::is_timed() const { return writes < kFirstTrials || writes % kTimeOneIn == 0; }

bool SlotWriter::SizeClass::streams() const {
  if (writes < kFirstTrials) return writes >= kFirstTrials / 2;
  return (streamed.value() * kReadersHandicap < cached.value()) != (writes % kTryTheOtherOneIn == 0);
}

size_t SlotWriter::class_of(size_t bytes) const {
  return std::min<size_t>(std::bit_width(bytes / kSmallest), classes_.size()) - 1;
}

// A timed write must fetch its lines itself, or ordinary stores would always seem the faster.
bool SlotWriter::wants_prefetch(size_t bytes) const {
  const SizeClass& size = classes_[class_of(bytes)];
  return !size.streams() && !size.is_timed();
}

void SlotWriter::write(std::byte* slot, std::span<const std::byte> data) {
  SizeClass& size = classes_[class_of(data.size())];
  const bool streams = size.streams();
  const bool is_timed = size.is_timed();
  ++size.writes;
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
