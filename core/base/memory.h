// Owners of descriptors and mappings.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

namespace weft {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }
  Fd duplicate() const;

 private:
  int fd_ = -1;
};

// Memory that another process can map. It has no name in any file system, so nothing outlives its users.
Fd make_shareable_memory(const char* label, size_t bytes);

// Pages are zero at first, and take memory only once touched.
class Mapping {
 public:
  enum class Access { read, read_write };

  Mapping() = default;
  explicit Mapping(size_t bytes);
  Mapping(const Fd& shareable, size_t bytes, Access access = Access::read_write);
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  // Where the range begins, if all of it lies inside.
  std::optional<size_t> offset_of(const std::byte* first, size_t bytes) const {
    const size_t offset = reinterpret_cast<uintptr_t>(first) - reinterpret_cast<uintptr_t>(data_);
    return offset < size_ && bytes <= size_ - offset ? std::optional(offset) : std::nullopt;
  }

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace weft
