// The memory that the emulated devices know of, and which of them can reach what.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "base/memory.h"
#include "gpu/emulator/control.h"

namespace weft::test::emulator {

struct Range {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool holds(const void* first, size_t bytes) const {
    const auto address = reinterpret_cast<uintptr_t>(first);
    return address >= begin && address <= end && bytes <= end - address;
  }
};

class AddressSpace {
 public:
  void* allocate(int device, gpu::Memory kind, size_t bytes, uint64_t capacity);
  void release(int device, gpu::Memory kind, void* memory);

  void pin(void* memory, size_t bytes);
  void unpin(void* memory);

  size_t export_memory(int device, void* memory, gpu::IpcHandle& handle);
  void* open(int device, const gpu::IpcHandle& handle, bool has_peer_access);
  void close(int device, void* memory);

  void enable_peer(int device, int peer);

  gpu::PointerInfo locate(const void* pointer);

  // Refuses a range that begins in known memory and runs past its end.
  void check_copy(const void* first, size_t bytes);

  std::vector<Range> reachable_from(int device);

  void count(Holdings& held);

 private:
  enum class Origin { allocated, pinned, opened };
  static constexpr int kHost = -1;

  struct Region {
    Origin origin;
    Range range;
    int owner = kHost;
    int opener = kHost;
    gpu::Memory kind = gpu::Memory::pinned;
    Fd file;
    Mapping pages;
  };

  void* add(Region region);
  Region* find(const void* pointer);
  Region& at_start(void* memory, Origin origin);
  void remove(Region& region);

  std::mutex mutex_;
  std::map<uintptr_t, Region> regions_;  // By their ends.
  std::map<int, uint64_t> used_bytes_;
  std::set<std::pair<int, int>> peers_;
};

}  // namespace weft::test::emulator
