#include "gpu/emulator/address_space.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sanitizer/asan_interface.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "gpu/emulator/refusal.h"

// Null unless TSan is in the program.
extern "C" [[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
extern "C" [[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);

namespace weft::test::emulator {
namespace {

// What an IpcHandle holds.
struct Export {
  pid_t process;
  int descriptor;
  ino_t inode;  // Tells the allocation from a later one with the same descriptor.
  size_t bytes;
  int device;
  gpu::Memory kind;
};
static_assert(sizeof(Export) <= sizeof(gpu::IpcHandle));

ino_t inode_of(const Fd& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 ? status.st_ino : 0;
}

Range range_of(const void* first, size_t bytes) {
  return {reinterpret_cast<uintptr_t>(first), reinterpret_cast<uintptr_t>(first) + bytes};
}

// Whole pages, with room behind the bytes for ASan to guard.
size_t with_slack(size_t bytes) {
  const size_t page = getpagesize();
  return (bytes / page + 2) * page;
}

// TSan counts mapping as writing. A running kernel hears of this mapping through the other process, which is
// an ordering that TSan cannot see.
Mapping map_unseen(const Fd& file, size_t bytes) {
  struct Unseen {
    Unseen() {
      if (AnnotateIgnoreWritesBegin != nullptr) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    }
    ~Unseen() {
      if (AnnotateIgnoreWritesEnd != nullptr) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    }
  } const unseen;
  return {file, bytes};
}

}  // namespace

void* AddressSpace::allocate(int device, gpu::Memory kind, size_t bytes, uint64_t capacity) {
  require(bytes > 0, "an allocation of no bytes");
  const std::lock_guard lock(mutex_);
  Region region{
      .origin = Origin::allocated, .owner = kind == gpu::Memory::pinned ? kHost : device, .kind = kind};
  uint64_t& used = used_bytes_[region.owner];
  require(used <= capacity && bytes <= capacity - used, "out of memory", gpu::Result::out_of_memory);
  if (region.owner == kHost) {
    region.pages = Mapping(with_slack(bytes));
  } else {
    region.file = make_shareable_memory("emulated-gpu", with_slack(bytes));
    region.pages = Mapping(region.file, with_slack(bytes));
  }
  region.range = range_of(region.pages.data(), bytes);
  used += bytes;
  return add(std::move(region));
}

void AddressSpace::release(int device, gpu::Memory kind, void* memory) {
  const std::lock_guard lock(mutex_);
  Region& region = at_start(memory, Origin::allocated);
  require(region.kind == kind, "the memory is of another kind");
  require(region.owner == kHost || region.owner == device, "the memory is on another device");
  used_bytes_[region.owner] -= region.range.end - region.range.begin;
  remove(region);
}

void AddressSpace::pin(void* memory, size_t bytes) {
  const Range range = range_of(memory, bytes);
  require(bytes > 0 && (range.begin | range.end) % getpagesize() == 0, "the range is not whole pages");
  const std::lock_guard lock(mutex_);
  const auto next = regions_.upper_bound(range.begin);
  require(next == regions_.end() || next->second.range.begin >= range.end, "the range is already registered");
  add({.origin = Origin::pinned, .range = range});
}

void AddressSpace::unpin(void* memory) {
  const std::lock_guard lock(mutex_);
  remove(at_start(memory, Origin::pinned));
}

size_t AddressSpace::export_memory(int device, void* memory, gpu::IpcHandle& handle) {
  const std::lock_guard lock(mutex_);
  const Region* region = find(memory);
  require(region != nullptr && region->origin == Origin::allocated && region->owner == device,
          "the memory was not allocated on this device by this process");
  const Export exported{
      getpid(), region->file.get(), inode_of(region->file), region->range.end - region->range.begin,
      device,   region->kind};
  handle = {};
  std::memcpy(handle.bytes, &exported, sizeof exported);
  return reinterpret_cast<uintptr_t>(memory) - region->range.begin;
}

void* AddressSpace::open(int device, const gpu::IpcHandle& handle, bool has_peer_access) {
  Export exported{};
  std::memcpy(&exported, handle.bytes, sizeof exported);
  require(exported.process != getpid(), "a process cannot open its own handle");
  require(exported.device == device || has_peer_access, "no peer access", gpu::Result::unsupported);
  const std::string path = fmt::format("/proc/{}/fd/{}", exported.process, exported.descriptor);
  struct stat status {};
  require(stat(path.c_str(), &status) == 0 && status.st_ino == exported.inode, "the handle is not valid");
  const Fd file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  require(file && inode_of(file) == exported.inode, "the handle is not valid");

  Mapping pages = map_unseen(file, with_slack(exported.bytes));
  const Range range = range_of(pages.data(), exported.bytes);
  const std::lock_guard lock(mutex_);
  return add({Origin::opened, range, exported.device, device, exported.kind, Fd(), std::move(pages)});
}

void AddressSpace::close(int device, void* memory) {
  const std::lock_guard lock(mutex_);
  Region& region = at_start(memory, Origin::opened);
  require(region.opener == device, "another device has opened the memory");
  remove(region);
}

void AddressSpace::enable_peer(int device, int peer) {
  const std::lock_guard lock(mutex_);
  peers_.emplace(device, peer);
}

gpu::PointerInfo AddressSpace::locate(const void* pointer) {
  const std::lock_guard lock(mutex_);
  const Region* region = find(pointer);
  if (region == nullptr) return {gpu::Residence::unreachable, kHost};
  return {region->owner == kHost ? gpu::Residence::host : gpu::Residence::device, region->owner};
}

void AddressSpace::check_copy(const void* first, size_t bytes) {
  const std::lock_guard lock(mutex_);
  const Region* region = find(first);
  require(region != nullptr ? region->range.holds(first, bytes) : first != nullptr || bytes == 0,
          "the copy runs outside its allocation");
}

std::vector<Range> AddressSpace::reachable_from(int device) {
  const std::lock_guard lock(mutex_);
  std::vector<Range> ranges;
  for (const auto& [end, region] : regions_) {
    const bool is_near =
        region.owner == kHost || region.owner == device || peers_.contains({device, region.owner});
    if (region.origin == Origin::opened ? region.opener == device : is_near) ranges.push_back(region.range);
  }
  return ranges;
}

void AddressSpace::count(Holdings& held) {
  const std::lock_guard lock(mutex_);
  for (const auto& [end, region] : regions_) {
    held.allocations += region.origin == Origin::allocated ? 1 : 0;
    held.pins += region.origin == Origin::pinned ? 1 : 0;
    held.openings += region.origin == Origin::opened ? 1 : 0;
  }
}

void* AddressSpace::add(Region region) {
  const Range range = region.range;
  if (region.origin != Origin::pinned) {
    ASAN_POISON_MEMORY_REGION(region.pages.data() + (range.end - range.begin),
                              region.pages.size() - (range.end - range.begin));
  }
  regions_.emplace(range.end, std::move(region));
  return reinterpret_cast<void*>(range.begin);
}

AddressSpace::Region* AddressSpace::find(const void* pointer) {
  const auto next = regions_.upper_bound(reinterpret_cast<uintptr_t>(pointer));
  return next != regions_.end() && next->second.range.holds(pointer, 1) ? &next->second : nullptr;
}

AddressSpace::Region& AddressSpace::at_start(void* memory, Origin origin) {
  Region* region = find(memory);
  require(region != nullptr && region->origin == origin &&
              region->range.begin == reinterpret_cast<uintptr_t>(memory),
          "the pointer is not one that the matching call returned");
  return *region;
}

void AddressSpace::remove(Region& region) {
  if (region.origin != Origin::pinned) {
    const size_t bytes = region.range.end - region.range.begin;
    ASAN_UNPOISON_MEMORY_REGION(region.pages.data() + bytes, region.pages.size() - bytes);
  }
  regions_.erase(uintptr_t{region.range.end});
}

}  // namespace weft::test::emulator
