// The benchmark's inputs, and the results that they must give.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "bench/vocabulary.h"

namespace weft::cli {

// An endless sequence of elements. Its period is prime, so that no misplaced block goes unnoticed, and short,
// so that writing and checking run at the speed of memory.
class Pattern {
 public:
  // Arbitrary bits, for operations that only move data.
  static Pattern noise(const Type& type);

  // Small whole numbers that differ by rank and position, chosen so that no order of reduction and no
  // accumulator rounds differently from another.
  static Pattern contribution(const Type& type, ncclRedOp_t op, int rank, int ranks);
  static Pattern reduction(const Type& type, ncclRedOp_t op, int ranks);

  // `elements` stand for the positions from `first` on.
  void write(std::span<std::byte> elements, size_t first) const;
  size_t count_wrong(std::span<const std::byte> elements, size_t first) const;

 private:
  template <typename BitsAt>
  Pattern(const Type& type, BitsAt bits_at);

  std::span<const std::byte> period_from(size_t position) const;

  size_t element_bytes_;
  std::vector<std::byte> two_periods_;
};

// A rank's factor in a pre-multiplied sum, as an element in the low bytes.
uint64_t premultiplier(const Type& type, int rank);

}  // namespace weft::cli
