#include "link/allocator.h"

#include <sys/mman.h>

#include <map>

#include <weft/detail/per_process.hpp>
#include "base/error.h"

namespace weft::link {
namespace {

// Shareable memory costs a descriptor, and smaller messages are quicker to copy than to lend.
constexpr size_t kSmallestShareable = 16 << 10;

// MADV_COLLAPSE, from Linux 6.1, works on shared memory even where huge pages are off by default. It needs
// something to be there already. A refusal costs only speed.
void ask_for_huge_pages(const Mapping& memory) {
  constexpr size_t kHugePage = 2 << 20;
  constexpr int kCollapse = 25;
  if (memory.size() < kHugePage) return;
  for (size_t offset = 0; offset < memory.size(); offset += kHugePage) memory.data()[offset] = {};
  madvise(memory.data(), memory.size(), kCollapse);
}

struct Allocations {
  std::mutex mutex;
  std::map<const std::byte*, std::shared_ptr<const Allocation>> by_address;
};

}  // namespace

void* allocate(size_t bytes) {
  auto allocation = std::make_shared<Allocation>();
  // Private first, for the kernel's check that so much memory could ever be had; a memfd gets none.
  allocation->memory = Mapping(bytes);
  if (bytes >= kSmallestShareable) {
    try {
      Fd shareable = make_shareable_memory("weft-buffer", bytes);
      allocation->memory = Mapping(shareable, bytes);
      allocation->shareable = std::move(shareable);
      ask_for_huge_pages(allocation->memory);
    } catch (const Error&) {  // Private memory gives the same results, by copying.
    }
  }
  auto& all = per_process<Allocations>();
  const std::lock_guard lock(all.mutex);
  all.by_address.emplace(allocation->memory.data(), allocation);
  return allocation->memory.data();
}

void deallocate(void* address) {
  auto& all = per_process<Allocations>();
  const std::lock_guard lock(all.mutex);
  if (all.by_address.erase(static_cast<const std::byte*>(address)) == 0) {
    fail(ncclInvalidArgument, "ptr {} is not from ncclMemAlloc, or has been freed", address);
  }
}

std::shared_ptr<const Allocation> find_shareable(const std::byte* first, size_t bytes) {
  auto& all = per_process<Allocations>();
  const std::lock_guard lock(all.mutex);
  const auto after = all.by_address.upper_bound(first);
  if (after == all.by_address.begin()) return nullptr;
  const std::shared_ptr<const Allocation>& allocation = std::prev(after)->second;
  return allocation->shareable && allocation->memory.offset_of(first, bytes) ? allocation : nullptr;
}

}  // namespace weft::link
