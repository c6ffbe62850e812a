#include "support/buffer.h"

#include <algorithm>
#include <cstring>

#include "support/results.h"

namespace weft::test {
namespace {

// A copy to or from a GPU takes long to start, so it covers many periods.
Bytes piece_of(const Stretch& stretch) {
  constexpr size_t kWorthACopy = 1 << 20;
  Bytes piece = stretch.period;
  while (on_gpu() && piece.size() < std::min(stretch.bytes, kWorthACopy)) {
    const size_t size = piece.size();
    piece.resize(2 * size);
    std::memcpy(&piece[size], piece.data(), size);
  }
  return piece;
}

}  // namespace

Buffer::Buffer(const Member& member, Memory memory, size_t bytes) : member_(member), bytes_(bytes) {
  const size_t lead = kGuardBytes + (memory == Memory::unaligned ? 1 : 0);
  const size_t total = lead + bytes + kGuardBytes;
  if (memory == Memory::registered) {
    const int before = current_device();
    if (before != member.device) set_device(member.device);
    EXPECT_OK(ncclMemAlloc(&allocation_, total));
    if (before != member.device) set_device(before);
    EXPECT_OK(ncclCommRegister(member.comm, allocation_, total, &registration_));
    data_ = static_cast<std::byte*>(allocation_);
  } else if (on_gpu()) {
    const bool is_pinned = memory == Memory::stack;
    borrowed_ =
        borrow_gpu_memory(member.device, is_pinned ? gpu::Memory::pinned : gpu::Memory::device, total);
    data_ = borrowed_.get();
  } else if (memory == Memory::stack && total <= within_.size()) {
    data_ = within_.data();
  } else {
    heap_ = std::make_unique_for_overwrite<std::byte[]>(total);
    data_ = heap_.get();
  }
  write(blank(0, total));
  data_ += lead;
}

Buffer::~Buffer() {
  if (allocation_ == nullptr) return;
  EXPECT_OK(ncclCommDeregister(member_.comm, registration_));
  if (on_gpu() && ranks_are_threads()) return;  // Freeing could wait for a kernel that waits for this rank.
  EXPECT_OK(ncclMemFree(allocation_));
}

Stretch Buffer::blank(size_t offset, size_t bytes) {
  static const auto& period = *new Bytes(4096, kBlank);  // Exit handlers use it too.
  return {offset, bytes, period};
}

void Buffer::write(const Stretch& stretch) {
  const Bytes piece = piece_of(stretch);
  for (size_t done = 0; done < stretch.bytes; done += piece.size()) {
    copy(data_ + stretch.offset + done, piece.data(), std::min(piece.size(), stretch.bytes - done));
  }
}

Bytes Buffer::read(size_t offset, size_t bytes) const {
  Bytes found(bytes);
  copy(found.data(), data_ + offset, bytes);
  return found;
}

std::optional<size_t> Buffer::first_difference(const Stretch& stretch) const {
  const Bytes piece = piece_of(stretch);
  const auto fetched = std::make_unique_for_overwrite<std::byte[]>(on_gpu() ? piece.size() : 0);
  for (size_t done = 0; done < stretch.bytes; done += piece.size()) {
    const std::byte* found = data_ + stretch.offset + done;
    const size_t length = std::min(piece.size(), stretch.bytes - done);
    if (on_gpu()) {
      copy(fetched.get(), found, length);
      found = fetched.get();
    }
    if (std::memcmp(found, piece.data(), length) != 0) {
      return done + (std::mismatch(found, found + length, piece.begin()).first - found);
    }
  }
  return std::nullopt;
}

bool Buffer::guards_intact() const {
  std::array<std::byte, 2 * kGuardBytes> guards;
  copy(guards.data(), data_ - kGuardBytes, kGuardBytes);
  copy(guards.data() + kGuardBytes, data_ + bytes_, kGuardBytes);
  return std::memcmp(guards.data(), blank(0, 0).period.data(), guards.size()) == 0;
}

void Buffer::copy(void* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
  if (on_gpu()) return expect_done(runtime().copy(member_.device, to, from, bytes));
  std::memcpy(to, from, bytes);
}

}  // namespace weft::test
