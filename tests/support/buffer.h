// The memory that the driver hands to Weft. Only this class touches it.
#pragma once

#include <nccl.h>

#include <array>
#include <cstddef>
#include <memory>
#include <optional>

#include "support/elements.h"

namespace weft::test {

enum class Memory {
  heap,
  stack,       // Within the Buffer object itself, if it fits; on the heap otherwise.
  unaligned,   // At an odd address.
  registered,  // From ncclMemAlloc, and registered for as long as the buffer lives.
};
inline constexpr std::array kMemories{Memory::heap, Memory::stack, Memory::unaligned, Memory::registered};

// A run of bytes that repeats `period`.
struct Stretch {
  size_t offset = 0;
  size_t bytes = 0;
  Bytes period;
};

// Starts out filled with kBlank, and has a guard of the same on each side.
class Buffer {
 public:
  static constexpr std::byte kBlank{0xa5};

  Buffer(ncclComm_t comm, Memory memory, size_t bytes);
  Buffer(const Buffer&) = delete;
  ~Buffer();

  std::byte* data() const { return data_; }

  void write(const Stretch& stretch);
  Bytes read(size_t offset, size_t bytes) const;

  // How far into the stretch the first wrong byte lies.
  std::optional<size_t> first_difference(const Stretch& stretch) const;

  bool guards_intact() const;

 private:
  static constexpr size_t kGuardBytes = 128;

  ncclComm_t comm_;
  size_t bytes_;
  std::byte* data_ = nullptr;
  void* allocation_ = nullptr;
  void* registration_ = nullptr;
  std::unique_ptr<std::byte[]> heap_;
  alignas(std::max_align_t) std::array<std::byte, 48 << 10> within_;
};

}  // namespace weft::test
