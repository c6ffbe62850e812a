// Every type and operator, bit for bit against the host's reference.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "base/element.h"
#include "gpu/kernel/rig.h"
#include "kernels/reference.h"

namespace weft::gpu::test {
namespace {

namespace reference = host::reference;
using Elements = std::vector<uint64_t>;

struct Operator {
  Combine combine;
  uint32_t divisor = 1;
};
constexpr Operator kOperators[] = {{Combine::sum},       {Combine::product}, {Combine::max},
                                   {Combine::min},       {Combine::sum, 3},  {Combine::sum, 256},
                                   {Combine::scaled_sum}};

class Numerics : public testing::TestWithParam<int> {
 protected:
  // Any bits, the edges of the type, and numbers near enough to each other for their sums to be rounded.
  uint64_t any_element() {
    const uint64_t sign = uint64_t{1} << (8 * size - 1);
    const uint64_t bits = random() & (sign | (sign - 1));
    const bool is_float = reference::is_float(type);
    switch (random() % 4) {
      case 0: {
        const uint64_t infinity = is_float ? reference::encode(type, INFINITY) : 2;
        const uint64_t edges[] = {0, 0, 1, sign - 1, infinity, infinity - 1};
        return edges[random() % std::size(edges)] | (bits & sign);
      }
      case 1:
        return bits;
      default:
        return is_float ? reference::encode(type, std::uniform_real_distribution(-4.0, 4.0)(random)) : bits;
    }
  }

  std::vector<Elements> any_inputs(int ranks, size_t count) {
    std::vector<Elements> inputs(ranks, Elements(count));
    for (Elements& input : inputs) std::ranges::generate(input, [&] { return any_element(); });
    return inputs;
  }

  Bytes pack(const Elements& elements) const {
    Bytes bytes(elements.size() * size);
    for (size_t i = 0; i < elements.size(); ++i) std::memcpy(&bytes[i * size], &elements[i], size);
    return bytes;
  }

  // Odd ranks leave it to the kernel to read their factor.
  void set_scale(Rig& rig, Work& work, int rank, uint64_t element) const {
    if (rank % 2 == 1) {
      work.late_scale = rig.upload(pack({element}), 1);
    } else if (kElementTypes[type].narrow_float) {
      work.scale = std::bit_cast<uint32_t>(static_cast<float>(reference::decode(type, element)));
    } else {
      work.scale = element;
    }
  }

  void check(Rig& rig, schedule::Algorithm algorithm, const std::vector<Elements>& inputs, size_t offset) {
    const size_t count = inputs[0].size();
    std::vector<Strand> strands;
    Elements scales;
    for (int rank = 0; rank < rig.ranks(); ++rank) {
      Work work = rig.work(rank, {.algorithm = algorithm, .count = count}, type);
      work.input = rig.upload(pack(inputs[rank]), offset);
      work.output = rig.upload(Bytes(count * size), offset);
      scales.push_back(reference::is_float(type) ? reference::encode(type, 0.7 - rank) : 253 - rank);
      set_scale(rig, work, rank, scales.back());
      strands.push_back({work});
    }
    for (const auto [combine, divisor] : kOperators) {
      for (Strand& strand : strands) strand[0].combine = combine, strand[0].divisor = divisor;
      rig.run(strands);
      const Bytes result = rig.download(strands[0][0].output, count * size);
      for (const Strand& strand : strands)
        ASSERT_TRUE(rig.download(strand[0].output, count * size) == result);
      Elements operands(inputs.size());
      for (size_t i = 0; i < count; ++i) {
        for (size_t rank = 0; rank < inputs.size(); ++rank) operands[rank] = inputs[rank][i];
        uint64_t element = 0;
        std::memcpy(&element, &result[i * size], size);
        ASSERT_EQ(element,
                  reference::fold(type, static_cast<host::Combine>(combine), operands, scales, divisor))
            << "operator " << static_cast<int>(combine) << " / " << divisor << ", element " << i << " of "
            << count << ", from " << testing::PrintToString(operands);
      }
    }
  }

  const ncclDataType_t type = static_cast<ncclDataType_t>(GetParam());
  const size_t size = kElementTypes[type].bytes;
  std::mt19937_64 random{1};
};

// The first is a short call, and the last is folded in bulk by the emulator's small blocks.
TEST_P(Numerics, InCellsAndInSlots) {
  Rig rig({.ranks = 3});
  check(rig, schedule::Algorithm::one_shot, any_inputs(3, 101), 0);
  check(rig, schedule::Algorithm::two_shot, any_inputs(3, 101), 1);
  Rig plain({.ranks = 3, .slots_only = true});
  check(plain, schedule::Algorithm::one_shot, any_inputs(3, 301), 0);
}

// Every pair of 8-bit codes, and every 16-bit code.
TEST_P(Numerics, LargeBuffers) {
  std::vector<Elements> inputs = any_inputs(2, size <= 2 ? 1 << 16 : 10'001);
  for (uint64_t i = 0; size <= 2 && i < 1 << 16; ++i) {
    inputs[0][i] = size == 1 ? i % 256 : i;
    if (size == 1) inputs[1][i] = i / 256;
  }
  Rig rig({.slot_bytes = 64 << 10});
  check(rig, schedule::Algorithm::two_shot, inputs, 0);
}

INSTANTIATE_TEST_SUITE_P(Every, Numerics, testing::Range(0, int{ncclNumTypes}),
                         [](const auto& test) { return kElementTypes[test.param].name; });

}  // namespace
}  // namespace weft::gpu::test
