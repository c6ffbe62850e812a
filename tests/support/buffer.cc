#include "support/buffer.h"

#include <algorithm>
#include <cstring>

#include "support/results.h"

namespace weft::test {

Buffer::Buffer(ncclComm_t comm, Memory memory, size_t bytes) : comm_(comm), bytes_(bytes) {
  const size_t lead = kGuardBytes + (memory == Memory::unaligned ? 1 : 0);
  const size_t total = lead + bytes + kGuardBytes;
  std::byte* start = nullptr;
  if (memory == Memory::registered) {
    EXPECT_OK(ncclMemAlloc(&allocation_, total));
    EXPECT_OK(ncclCommRegister(comm, allocation_, total, &registration_));
    start = static_cast<std::byte*>(allocation_);
  } else if (memory == Memory::stack && total <= within_.size()) {
    start = within_.data();
  } else {
    heap_ = std::make_unique_for_overwrite<std::byte[]>(total);
    start = heap_.get();
  }
  std::memset(start, std::to_integer<int>(kBlank), total);
  data_ = start + lead;
}

Buffer::~Buffer() {
  if (allocation_ == nullptr) return;
  EXPECT_OK(ncclCommDeregister(comm_, registration_));
  EXPECT_OK(ncclMemFree(allocation_));
}

void Buffer::write(const Stretch& stretch) {
  for (size_t done = 0; done < stretch.bytes; done += stretch.period.size()) {
    std::memcpy(data_ + stretch.offset + done, stretch.period.data(),
                std::min(stretch.period.size(), stretch.bytes - done));
  }
}

Bytes Buffer::read(size_t offset, size_t bytes) const { return {data_ + offset, data_ + offset + bytes}; }

std::optional<size_t> Buffer::first_difference(const Stretch& stretch) const {
  for (size_t done = 0; done < stretch.bytes; done += stretch.period.size()) {
    const std::byte* piece = data_ + stretch.offset + done;
    const size_t length = std::min(stretch.period.size(), stretch.bytes - done);
    if (std::memcmp(piece, stretch.period.data(), length) != 0) {
      return done + (std::mismatch(piece, piece + length, stretch.period.begin()).first - piece);
    }
  }
  return std::nullopt;
}

bool Buffer::guards_intact() const {
  const Bytes guard(kGuardBytes, kBlank);
  return std::memcmp(data_ - kGuardBytes, guard.data(), kGuardBytes) == 0 &&
         std::memcmp(data_ + bytes_, guard.data(), kGuardBytes) == 0;
}

}  // namespace weft::test
