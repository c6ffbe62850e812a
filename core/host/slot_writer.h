#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace weft::host {

// Fills slots that one peer has just read, as in a broadcast. Ordinary stores must first take each line back
// from that peer's cache. That is cheap between neighbouring cores, but between dies or sockets it is twice
// as slow as streaming the data through memory. Which holds can change, as threads and virtual processors
// move, so the writer keeps timing both ways and uses the faster.
class SlotWriter {
 public:
  static constexpr size_t kSmallest = 2048;

  // The data is ready to be published on return.
  void write(std::byte* slot, std::span<const std::byte> data);

  // Whether the next write of this size would gain from a slot that is in this core's cache already.
  bool wants_prefetch(size_t bytes) const;

 private:
  // The lower of the last two timings, so that one interruption changes nothing.
  struct Cost {
    std::array<float, 2> nanoseconds_per_byte{};
    float value() const { return std::min(nanoseconds_per_byte[0], nanoseconds_per_byte[1]); }
  };
  struct SizeClass {
    Cost cached, streamed;
    uint32_t writes = 0;

    bool is_timed() const;
    bool streams() const;
  };

  size_t class_of(size_t bytes) const;

  std::array<SizeClass, 6> classes_;  // By powers of two.
};

}  // namespace weft::host
