#include "support/inputs.h"

#include <algorithm>
#include <cmath>

namespace weft::test {
namespace {

constexpr size_t kPeriod = 509;

// A whole number up to `most`, and down to -most or 0.
double draw(uint64_t random, int64_t most, bool with_negatives) {
  const int64_t least = with_negatives ? -most : 0;
  return static_cast<double>(least + static_cast<int64_t>(random % static_cast<uint64_t>(most - least + 1)));
}

// A value between 1/16 and 16 in size that uses all of the type's precision.
double inexact_input(ncclDataType_t type, uint64_t random) {
  const double significand = 1 + std::ldexp(static_cast<double>(random >> 12), -52);
  std::array<std::byte, sizeof(double)> element{};
  encode(type, std::ldexp(random & 8 ? significand : -significand, static_cast<int>(random & 7) - 4),
         element.data());
  return decode(type, element.data());
}

double input(const Call& call, int ranks, int rank, int block, size_t position) {
  const Element& element = kElements[call.type];
  const uint64_t place = mix(mix(mix(call.seed, call.count), block), position);
  const uint64_t random = mix(place, rank);
  if (call.inputs == Inputs::inexact) return inexact_input(call.type, random);

  if (!reduces(call.kind) || call.op == ncclMax || call.op == ncclMin) {
    return draw(random, element.exact_up_to, element.is_signed);
  }
  // Multiples of the rank count stay whole if they are scaled first.
  if (call.op == ncclAvg && element.is_narrow_float()) {
    return ranks * draw(random, element.exact_up_to / ranks, false);
  }
  // Where the type has too little room for all, the ranks take turns by position and the rest are neutral.
  const auto turn = static_cast<int64_t>((place % ranks + rank) % ranks);
  if (call.op == ncclProd) {
    const double size = turn < 3 ? 1 + draw(random, element.exact_up_to < 27 ? 1 : 2, false) : 1;
    return element.is_signed && (random >> 63) != 0 ? -size : size;
  }
  const int64_t room = element.exact_up_to / (call.op == kPreMulSum ? 2 : 1);
  const int64_t contributors = std::min<int64_t>(ranks, room / 2);
  return turn < contributors ? draw(random, room / contributors, element.is_signed) : 0;
}

template <typename Accumulator>
double fold(const Call& call, int ranks, int block, size_t position) {
  const auto operand = [&](int rank) {
    const auto value = static_cast<Accumulator>(input(call, ranks, rank, block, position));
    return call.op == kPreMulSum ? value * static_cast<Accumulator>(factor_of(rank)) : value;
  };
  Accumulator result = operand(0);
  for (int rank = 1; rank < ranks; ++rank) {
    const Accumulator value = operand(rank);
    result = call.op == ncclProd  ? result * value
             : call.op == ncclMax ? std::max(result, value)
             : call.op == ncclMin ? std::min(result, value)
                                  : result + value;
  }
  return static_cast<double>(call.op == ncclAvg ? result / static_cast<Accumulator>(ranks) : result);
}

template <typename Function>
Bytes period_of(const Call& call, Function value_at) {
  const size_t width = kElements[call.type].bytes;
  const size_t count = std::min(call.count, kPeriod);
  Bytes period(count * width);
  for (size_t i = 0; i < count; ++i) encode(call.type, value_at(i), &period[i * width]);
  return period;
}

}  // namespace

uint64_t mix(uint64_t seed, uint64_t value) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  uint64_t bits = (seed + 1) * kGoldenRatio + value;
  for (int round = 0; round < 2; ++round) bits = (bits ^ (bits >> 32)) * kGoldenRatio;
  return bits ^ (bits >> 32);
}

Bytes input_period(const Call& call, int ranks, int rank, int block) {
  return period_of(call, [&](size_t position) { return input(call, ranks, rank, block, position); });
}

Bytes reduced_period(const Call& call, int ranks, int block) {
  const auto folded = !kElements[call.type].is_float() ? fold<int64_t>
                      : call.type == ncclFloat64       ? fold<double>
                                                       : fold<float>;
  return period_of(call, [&](size_t position) { return folded(call, ranks, block, position); });
}

}  // namespace weft::test
