// The 64-bit id of an operation, which is equal on all its ranks and from run to run. Weft gives it to
// profilers, and a framework that counts its own calls can compute the same.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace weft::sdk {

// The ids of one communicator. None is 0, which stands for a call that has no sequence number.
class OperationIds {
 public:
  // The name is empty if there is none. `members` is as in weftProfilerComm_t.
  constexpr OperationIds(std::string_view name, std::span<const int> members) {
    communicator_ = absorb(communicator_, name.size());
    for (const char byte : name) communicator_ = absorb(communicator_, static_cast<unsigned char>(byte));
    for (const int member : members) communicator_ = absorb(communicator_, static_cast<uint32_t>(member));
  }

  // What the name and the members come to.
  constexpr uint64_t communicator() const { return communicator_; }

  constexpr uint64_t collective(uint64_t sequence) const { return in_row(0, sequence); }

  // For both a send and its receive. The two are ranks of this communicator.
  constexpr uint64_t transfer(int sender, int receiver, uint64_t sequence) const {
    return in_row((static_cast<uint64_t>(sender) + 1) << 32 | static_cast<uint32_t>(receiver), sequence);
  }

 private:
  // A step of SplitMix64. For one state, no two words give the same result.
  static constexpr uint64_t absorb(uint64_t state, uint64_t word) {
    uint64_t bits = (state ^ word) + 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  constexpr uint64_t in_row(uint64_t row, uint64_t sequence) const {
    const uint64_t id = absorb(absorb(communicator_, row), sequence);
    return id != 0 ? id : 1;
  }

  uint64_t communicator_ = 0;
};

}  // namespace weft::sdk
