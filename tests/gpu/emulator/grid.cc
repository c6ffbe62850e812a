#include "gpu/emulator/grid.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/thread.h"
#include "gpu/emulator/block.h"
#include "gpu/emulator/refusal.h"
#include "gpu/kernel/kernel.h"

namespace weft::gpu::kernel {

Pack load_pack(const std::byte* from) {
  test::emulator::note_access(from);
  Pack pack;
  std::memcpy(&pack, from, sizeof pack);
  return pack;
}

void store_pack(std::byte* to, const Pack& pack) {
  test::emulator::note_access(to);
  std::memcpy(to, &pack, sizeof pack);
}

uint64_t ticks() {
  using Ticks = std::chrono::duration<uint64_t, std::ratio<1, test::emulator::kTicksPerSecond>>;
  return std::chrono::duration_cast<Ticks>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace weft::gpu::kernel

namespace weft::test::emulator {
namespace {

std::optional<Range> holder(const std::vector<Range>& ranges, const void* first, size_t bytes) {
  const auto found = std::partition_point(ranges.begin(), ranges.end(), [&](const Range& range) {
    return range.end <= reinterpret_cast<uintptr_t>(first);
  });
  return found != ranges.end() && found->holds(first, bytes) ? std::optional(*found) : std::nullopt;
}

// The kernel follows these pointers without an intrinsic that could check them.
void check_strands(const gpu::Launch& launch, const FindRange& find_range) {
  for (uint32_t strand = 0; strand < launch.strands; ++strand) {
    uint32_t index = strand;
    do {
      const bool is_inline = index < gpu::kInlineWorks;
      const gpu::Work* work = is_inline ? &launch.works[index] : launch.more + (index - gpu::kInlineWorks);
      if (!is_inline) find_range(work, sizeof *work);
      find_range(work->rank, sizeof *work->rank);
      for (const void* pointer :
           std::initializer_list<const void*>{work->stamps, work->late_scale, work->shape.uneven,
                                              work->rank->status, work->rank->links, work->rank->counters}) {
        if (pointer != nullptr) find_range(pointer, 1);
      }
      index = work->next;
    } while (index != 0);
  }
}

void run_block(uint32_t index, const gpu::Launch& launch, const FindRange& find_range) {
  alignas(gpu::kernel::Block) std::byte shared[sizeof(gpu::kernel::Block)];
  std::memset(shared, 0xcd, sizeof shared);
  run_threads(index, find_range,
              [&] { gpu::kernel::run_block(launch, *reinterpret_cast<gpu::kernel::Block*>(shared)); });
}

}  // namespace

void Grids::run(int device, int resident_blocks, const gpu::Launch& launch) {
  // Blocks take no lock for memory that was there at the start, since TSan would see an ordering in it.
  const std::vector<Range> at_start = memory_.reachable_from(device);
  const FindRange find_range = [&](const void* first, size_t bytes) {
    std::optional<Range> range = holder(at_start, first, bytes);
    if (!range) range = holder(memory_.reachable_from(device), first, bytes);
    if (!range) crash("a kernel has used memory that its device cannot reach", first);
    return *range;
  };
  check_strands(launch, find_range);

  const auto run_one = [&](uint32_t index) {
    run_block(index, launch, find_range);
    const std::lock_guard lock(mutex_);
    --running_blocks_[device];
    has_room_.notify_all();
  };
  const uint32_t blocks = launch.channels * launch.teams;
  std::vector<std::thread> threads;
  for (uint32_t index = 0; index < blocks; ++index) {
    std::unique_lock lock(mutex_);
    has_room_.wait(lock, [&] { return running_blocks_[device] < resident_blocks; });
    ++running_blocks_[device];
    lock.unlock();
    if (index + 1 < blocks) threads.push_back(start_thread("emulated-block", [&, index] { run_one(index); }));
  }
  run_one(blocks - 1);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace weft::test::emulator
