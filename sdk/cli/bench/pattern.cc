#include "bench/pattern.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace weft::cli {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are the low bytes of a word");

constexpr size_t kPeriod = 8191;

uint64_t scramble(uint64_t position, uint64_t salt) {
  uint64_t x = (position + 1) << 32 | salt;
  for (int round = 0; round < 3; ++round) x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
  return x ^ x >> 32;
}

// The bits of a value that is not negative. Floats round to nearest even, and integers towards zero.
uint64_t encode(const Type& type, double value) {
  if (type.fraction_bits == 0 || value == 0) return static_cast<uint64_t>(value);
  const int exponent_bits = 8 * static_cast<int>(type.bytes()) - 1 - type.fraction_bits;
  const int least_exponent = 2 - (1 << (exponent_bits - 1));
  const int exponent = std::max(std::ilogb(value), least_exponent);
  const uint64_t significand = std::llrint(std::ldexp(value, type.fraction_bits - exponent));
  return (static_cast<uint64_t>(exponent - least_exponent) << type.fraction_bits) + significand;
}

int factor_of(int rank) { return 1 + rank % 2; }

double operand(const Type& type, ncclRedOp_t op, uint64_t rank, uint64_t ranks, size_t position) {
  // A narrow type has no room for a term from every rank, so ranks queue up anew at each position.
  const uint64_t place = (rank + scramble(position, ranks) % ranks) % ranks;
  const auto up_to = [&](uint64_t most) { return 1 + scramble(position, rank) % most; };
  const auto share_of = [&](uint64_t total) -> uint64_t {
    const uint64_t terms = std::min(ranks, total / 2);
    return place < terms ? up_to(total / terms) : 0;
  };
  const uint64_t limit = type.exact_up_to;

  if (op == ncclSum) return share_of(limit);
  if (op == kPreMulSum) return share_of(limit / 2);
  if (op == ncclProd) return place == 0 ? up_to(3) : place < 3 ? up_to(2) : 1;
  if (op == ncclMax) return up_to(limit / 2) + (place == 0 ? limit / 2 : 0);
  if (op == ncclMin) return up_to(limit / 2) + (place == 0 ? 0 : limit / 2);
  // An average may divide before or after it adds. Both agree on multiples of the rank count, and where the
  // type is too narrow for those, on a lone power of two.
  if (limit / ranks >= 2) return ranks * share_of(limit / ranks);
  return place == 0 ? 8 << up_to(3) : 0;
}

double reduce(const Type& type, ncclRedOp_t op, int ranks, size_t position) {
  double result = operand(type, op, 0, ranks, position);
  for (int rank = 1; rank < ranks; ++rank) {
    const double value = operand(type, op, rank, ranks, position);
    if (op == ncclProd) {
      result *= value;
    } else if (op == ncclMax) {
      result = std::max(result, value);
    } else if (op == ncclMin) {
      result = std::min(result, value);
    } else {
      result += op == kPreMulSum ? factor_of(rank) * value : value;
    }
  }
  return op == ncclAvg ? result / ranks : result;
}

}  // namespace

template <typename BitsAt>
Pattern::Pattern(const Type& type, BitsAt bits_at)
    : element_bytes_(type.bytes()), two_periods_(2 * kPeriod * element_bytes_) {
  for (size_t position = 0; position < kPeriod; ++position) {
    const uint64_t bits = bits_at(position);
    std::memcpy(&two_periods_[position * element_bytes_], &bits, element_bytes_);
    std::memcpy(&two_periods_[(kPeriod + position) * element_bytes_], &bits, element_bytes_);
  }
}

Pattern Pattern::noise(const Type& type) {
  return {type, [](size_t position) { return scramble(position, 0); }};
}

Pattern Pattern::contribution(const Type& type, ncclRedOp_t op, int rank, int ranks) {
  return {type, [&](size_t position) { return encode(type, operand(type, op, rank, ranks, position)); }};
}

Pattern Pattern::reduction(const Type& type, ncclRedOp_t op, int ranks) {
  return {type, [&](size_t position) { return encode(type, reduce(type, op, ranks, position)); }};
}

std::span<const std::byte> Pattern::period_from(size_t position) const {
  return std::span(two_periods_).subspan(position % kPeriod * element_bytes_, kPeriod * element_bytes_);
}

void Pattern::write(std::span<std::byte> elements, size_t first) const {
  const auto period = period_from(first);
  for (size_t at = 0; at < elements.size(); at += period.size()) {
    std::memcpy(&elements[at], period.data(), std::min(period.size(), elements.size() - at));
  }
}

size_t Pattern::count_wrong(std::span<const std::byte> elements, size_t first) const {
  const auto period = period_from(first);
  size_t wrong = 0;
  for (size_t at = 0; at < elements.size(); at += period.size()) {
    const size_t bytes = std::min(period.size(), elements.size() - at);
    if (std::memcmp(&elements[at], period.data(), bytes) == 0) continue;
    for (size_t i = 0; i < bytes; i += element_bytes_) {
      if (std::memcmp(&elements[at + i], &period[i], element_bytes_) != 0) ++wrong;
    }
  }
  return wrong;
}

uint64_t premultiplier(const Type& type, int rank) { return encode(type, factor_of(rank)); }

}  // namespace weft::cli
