// The memory that the driver hands to Weft. Only this class touches it.
#pragma once

#include <nccl.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <memory>
#include <optional>

#include "support/elements.h"
#include "support/ranks.h"

namespace weft::test {

enum class Memory {
  heap,        // Or a GPU's own memory.
  stack,       // Within the Buffer object itself, if it fits. For a GPU, pinned memory on the host.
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

  Buffer(const Member& member, Memory memory, size_t bytes);
  Buffer(const Buffer&) = delete;
  ~Buffer();

  static Stretch blank(size_t offset, size_t bytes);

  std::byte* data() const { return data_; }

  void write(const Stretch& stretch);
  Bytes read(size_t offset, size_t bytes) const;

  // How far into the stretch the first wrong byte lies.
  std::optional<size_t> first_difference(const Stretch& stretch) const;

  bool guards_intact() const;

 private:
  static constexpr size_t kGuardBytes = 128;

  void copy(void* to, const void* from, size_t bytes) const;

  Member member_;
  size_t bytes_;
  std::byte* data_ = nullptr;
  void* allocation_ = nullptr;
  void* registration_ = nullptr;
  std::unique_ptr<std::byte[]> heap_;
  std::shared_ptr<std::byte> borrowed_;
  alignas(std::max_align_t) std::array<std::byte, 48 << 10> within_;
};

// Numbers in such a buffer, for tests that make a call themselves.
template <typename T>
class Array {
 public:
  Array(const Member& member, const std::vector<T>& values, Memory memory = Memory::heap)
      : buffer_(member, memory, values.size() * sizeof(T)), size_(values.size()) {
    write(values);
  }

  T* data() const { return reinterpret_cast<T*>(buffer_.data()); }

  void write(const std::vector<T>& values) {
    const auto* first = reinterpret_cast<const std::byte*>(values.data());
    buffer_.write({0, size_ * sizeof(T), {first, first + size_ * sizeof(T)}});
  }

  std::vector<T> read() const {
    std::vector<T> values(size_);
    std::memcpy(values.data(), buffer_.read(0, size_ * sizeof(T)).data(), size_ * sizeof(T));
    return values;
  }

 private:
  Buffer buffer_;
  size_t size_;
};

}  // namespace weft::test
