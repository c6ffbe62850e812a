// The tables with which float8_pair-inl.h adds, each small enough for one byte shuffle.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace weft::host {

struct alignas(16) ByteTable : std::array<int8_t, 16> {};

// The common scale gives the value 32 to a code called the origin. The larger operand lies in the binade from
// 32 when magnitudes add and in the one from 64 when they subtract, so a total is below 128. Totals from 32
// up have two bits or more to round by, and lower ones come from operands so close that nothing was lost.
template <int mantissa_bits>
struct Float8Tables {
  static constexpr int kBinade = 1 << mantissa_bits;  // The number of codes from one power of 2 to the next.
  static constexpr int kOriginBits = 5;
  // Totals are raised by this much, after which a cell of eight rounds to no more than two codes.
  static constexpr int kCellShift = 2;

  // By magnitude, up to the least normal one: what to add to get its code. Zero's is far below all others.
  ByteTable normalize{};
  // By a subnormal's code as an unsigned byte, halved: its magnitude.
  ByteTable subnormal{};
  // By the larger operand's code, from the origin: its value. It has the 1 that negating by inversion lacks.
  ByteTable augend{};
  // By the smaller operand's code, from the origin, 16 codes lower in each table: its value. Lower ones still
  // are too small to matter.
  std::array<ByteTable, mantissa_bits> addend{};
  // By cell: the codes, from the origin, of the totals up to its threshold and of those above.
  ByteTable threshold{};
  ByteTable below{};
  ByteTable above{};

  constexpr Float8Tables() {
    normalize[0] = INT8_MIN;
    for (int magnitude = 1; magnitude < kBinade; ++magnitude) {
      const int code = nearest_code(magnitude, mantissa_bits) + kBinade;
      normalize[magnitude] = code - magnitude;
      subnormal[static_cast<uint8_t>(code) / 2 % 16] = magnitude;
    }
    for (int code = 0; code < 2 * kBinade; ++code) {
      augend[code] = value_of(code) + kCellShift + (code < kBinade ? 0 : 1);
    }
    for (int code = 2 * kBinade - 1; code >= 16 * (1 - mantissa_bits); --code) {
      addend[(15 - code) / 16][code & 15] = value_of(code);
    }
    for (int total = 4; total + kCellShift < 128; total += total < 32 ? 4 : 1) {
      const int cell = (total + kCellShift) / 8;
      above[cell] = nearest_code(total, kOriginBits);
      if (threshold[cell] == 0) below[cell] = above[cell];
      if (above[cell] == below[cell]) threshold[cell] = total + kCellShift;
    }
  }

  // Rounded to odd, so that a lost fraction still breaks a tie.
  static constexpr int value_of(int code) {
    const int value = (kBinade + (code & (kBinade - 1)))
                      << (8 + kOriginBits - mantissa_bits + (code >> mantissa_bits));
    return value / 256 | (value % 256 == 0 ? 0 : 1);
  }

  // Counted from the code of 2^origin_bits. Ties go to even.
  static constexpr int nearest_code(unsigned value, int origin_bits) {
    const int exponent = std::bit_width(value) - 1;
    const int unit = 1 << exponent;
    const int whole = value * kBinade / unit;
    const int rest = value * kBinade % unit;
    const bool rounds_up = 2 * rest + whole % 2 > unit;
    return (exponent - origin_bits - 1) * kBinade + whole + (rounds_up ? 1 : 0);
  }
};

}  // namespace weft::host
