#include "host/kernels/fold.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <rapidcheck.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "kernels/reference.h"

namespace weft::host {
namespace {

using Elements = std::vector<uint64_t>;
using reference::encode;

constexpr std::array kCombines{Combine::sum, Combine::product, Combine::max, Combine::min,
                               Combine::scaled_sum};
constexpr std::array kNarrowFloats{ncclFloat16, ncclBfloat16, ncclFloat8e4m3, ncclFloat8e5m2};

const std::vector<ncclDataType_t> kTypes{ncclInt8,    ncclUint8,    ncclInt32,      ncclUint32,
                                         ncclInt64,   ncclUint64,   ncclFloat16,    ncclFloat32,
                                         ncclFloat64, ncclBfloat16, ncclFloat8e4m3, ncclFloat8e5m2};

// One of Highway's target bits for each set of kernels that this processor can run.
const std::vector<int64_t>& targets() {
  static const std::vector<int64_t> distinct = [] {
    std::vector<int64_t> found;
    std::set<std::string> names;
    hwy::SetSupportedTargetsForTest(0);
    for (int64_t rest = hwy::SupportedTargets(); rest != 0; rest &= rest - 1) {
      hwy::SetSupportedTargetsForTest(rest);  // The best of these may be one that Weft is not built for.
      if (names.insert(kernel_target()).second) found.push_back(rest);
    }
    return found;
  }();
  return distinct;
}

struct Problem {
  ncclDataType_t type;
  Combine combine;
  std::vector<Elements> sources;
  Elements scales;
  uint32_t divisor = 1;

  // Where and how the data lies, none of which may change the result.
  size_t first = 0;
  size_t misalignment = 0;
  std::optional<size_t> overwritten_source;
  Store store = Store::cached;

  size_t bytes() const { return kElementTypes[type].bytes; }
  size_t count() const { return sources[0].size(); }
};

Elements expected_of(const Problem& problem) {
  Elements results(problem.count());
  Elements operands(problem.sources.size());
  for (size_t i = 0; i < results.size(); ++i) {
    for (size_t source = 0; source < operands.size(); ++source) operands[source] = problem.sources[source][i];
    results[i] = reference::fold(problem.type, problem.combine, operands, problem.scales, problem.divisor);
  }
  return results;
}

// The elements between guard bytes. With no guard behind them, ASan sees any read past their end.
std::vector<std::byte> lay_out(const Elements& elements, size_t bytes, size_t before, size_t behind) {
  std::vector<std::byte> buffer(before + elements.size() * bytes + behind, std::byte{0xa5});
  for (size_t i = 0; i < elements.size(); ++i) std::memcpy(&buffer[before + i * bytes], &elements[i], bytes);
  return buffer;
}

testing::AssertionResult gives(const Problem& problem, const Elements& expected) {
  constexpr size_t kGuard = 64;
  const size_t bytes = problem.bytes();
  const size_t skipped = problem.first * bytes;
  const size_t before = problem.misalignment + skipped;

  std::vector<std::vector<std::byte>> buffers;
  std::vector<const std::byte*> sources;
  for (const Elements& source : problem.sources) {
    const size_t misalignment = problem.misalignment * (sources.size() + 2) % kGuard;
    buffers.push_back(lay_out(source, bytes, misalignment + skipped, 0));
    sources.push_back(buffers.back().data() + misalignment);
  }
  std::vector<Scalar> scales(problem.scales.size());
  for (size_t i = 0; i < scales.size(); ++i)
    scales[i] = scalar_from_element(problem.type, &problem.scales[i]);
  const auto initial =
      lay_out(problem.sources[problem.overwritten_source.value_or(0)], bytes, before, kGuard);
  const auto wanted = lay_out(expected, bytes, before, kGuard);

  for (const int64_t target : targets()) {
    hwy::SetSupportedTargetsForTest(target);
    std::vector<std::byte> buffer = initial;
    std::byte* out = buffer.data() + problem.misalignment;
    if (problem.overwritten_source) sources[*problem.overwritten_source] = out;
    std::vector<std::byte> second = initial;
    std::byte* also = problem.first % 2 == 1 ? second.data() + problem.misalignment : nullptr;
    fold_kernel(problem.type, problem.combine)(
        {sources, scales.data(), out, problem.first, problem.count(), problem.divisor, problem.store, also});
    if (also != nullptr && buffer == wanted) buffer = second;
    if (buffer == wanted) continue;

    auto failure = testing::AssertionFailure()
                   << fmt::format("{} on {}, operator {}, divisor {}: ", kElementTypes[problem.type].name,
                                  kernel_target(), static_cast<int>(problem.combine), problem.divisor);
    const size_t offset = std::mismatch(buffer.begin(), buffer.end(), wanted.begin()).first - buffer.begin();
    const size_t i = (offset - before) / bytes;
    if (offset < before || i >= problem.count()) return failure << "wrote outside the range";
    uint64_t actual = 0;
    std::memcpy(&actual, &buffer[before + i * bytes], bytes);
    failure << fmt::format("element {} is {:#x}, not {:#x}, from", i, actual, expected[i]);
    for (const Elements& source : problem.sources) failure << fmt::format(" {:#x}", source[i]);
    return failure;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult matches_reference(const Problem& problem) {
  return gives(problem, expected_of(problem));
}

Elements every_element(ncclDataType_t type) {
  Elements elements(size_t{1} << 8 * kElementTypes[type].bytes);
  std::iota(elements.begin(), elements.end(), 0);
  return elements;
}

// Mixes arbitrary bits with the edges of the type's range, and with floats near enough to round and cancel.
Elements random_elements(ncclDataType_t type, size_t count, std::mt19937_64& random) {
  const uint64_t all = UINT64_MAX >> (64 - 8 * kElementTypes[type].bytes);
  const uint64_t sign = all / 2 + 1;
  const bool is_float = reference::is_float(type);
  const std::array<uint64_t, 3> edges{0, sign, is_float ? encode(type, INFINITY) : 8};
  Elements elements(count);
  for (uint64_t& element : elements) {
    const uint64_t kind = random() % 8;
    if (kind == 0) {
      element = (edges[random() % edges.size()] + random() % 5 - 2) ^ (random() & sign);
    } else if (kind == 1 || !is_float) {
      element = random();
    } else {
      element = encode(type, std::uniform_real_distribution(-4.0, 4.0)(random));
    }
    element &= all;
  }
  return elements;
}

Problem random_problem(ncclDataType_t type, Combine combine, size_t sources, size_t count, uint64_t seed) {
  std::mt19937_64 random(seed);
  Problem problem{type, combine, {}, random_elements(type, sources, random)};
  for (size_t i = 0; i < sources; ++i) problem.sources.push_back(random_elements(type, count, random));
  return problem;
}

TEST(Fold, RunsTheBestTargetUnlessToldOtherwise) {
  hwy::SetSupportedTargetsForTest(targets().front());
  const std::string best = kernel_target();
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(kernel_target(), best);
}

TEST(Fold, EveryPairOfOneByteElements) {
  std::vector<Elements> pairs(2);
  for (uint64_t pair = 0; pair < 65536; ++pair) {
    pairs[0].push_back(pair % 256);
    pairs[1].push_back(pair / 256);
  }
  for (const ncclDataType_t type : {ncclInt8, ncclUint8, ncclFloat8e4m3, ncclFloat8e5m2}) {
    for (const Combine combine : kCombines) {
      EXPECT_TRUE(matches_reference({type, combine, pairs, {0x35, 0xc3}}));
    }
    for (const uint32_t divisor : {2U, 3U, 7U, 127U, 128U, 129U, 255U, 256U, 1000U, UINT32_MAX}) {
      EXPECT_TRUE(matches_reference({type, Combine::sum, pairs, {}, divisor}));
    }
  }
}

TEST(Fold, EveryTwoByteElementAloneAndWithOthers) {
  std::mt19937_64 random(1);
  for (const ncclDataType_t type : {ncclFloat16, ncclBfloat16}) {
    const Elements all = every_element(type);
    const Elements scales{encode(type, 0.3), encode(type, -1.7)};
    for (const Combine combine : kCombines) {
      EXPECT_TRUE(matches_reference({type, combine, {all}, scales}));
      EXPECT_TRUE(
          matches_reference({type, combine, {all, random_elements(type, all.size(), random)}, scales}));
      for (const int distance : {1, 0x0555, 0x2c00, 0x8000, 0x8401}) {
        Elements others = all;
        std::rotate(others.begin(), others.begin() + distance, others.end());
        EXPECT_TRUE(matches_reference({type, combine, {all, others}, scales}));
      }
    }
  }
}

// The factor is any float, so a scaled copy of 1 shows how that float is rounded.
TEST(Fold, RoundsOnceAtAndBesideEveryTie) {
  for (const ncclDataType_t type : kNarrowFloats) {
    const uint64_t one = encode(type, 1);
    const std::array sources{reinterpret_cast<const std::byte*>(&one)};
    for (const int64_t target : targets()) {
      hwy::SetSupportedTargetsForTest(target);
      const FoldKernel kernel = fold_kernel(type, Combine::scaled_sum);
      for (const uint64_t element : every_element(type)) {
        const double value = reference::decode(type, element);
        const double step = value - reference::decode(type, element == 0 ? 1 : element - 1);
        for (const double tie : {value - step / 2, value + step / 2}) {
          for (const int nudge : {-1, 0, 1}) {
            const uint32_t bits = std::bit_cast<uint32_t>(static_cast<float>(tie)) + nudge;
            const Scalar factor{bits};
            uint64_t result = 0;
            kernel({sources, &factor, reinterpret_cast<std::byte*>(&result), 0, 1});
            ASSERT_EQ(result, encode(type, std::bit_cast<float>(bits)))
                << kElementTypes[type].name << " on " << kernel_target() << " from " << std::hex << bits;
          }
        }
      }
    }
  }
}

TEST(Fold, EveryShortCount) {
  for (const ncclDataType_t type : kTypes) {
    for (size_t count = 0; count * kElementTypes[type].bytes <= 330; ++count) {
      for (const size_t sources : {2, 3}) {
        Problem problem = random_problem(type, Combine::sum, sources, count, count);
        problem.misalignment = count % 64;
        problem.overwritten_source = count % sources;
        ASSERT_TRUE(matches_reference(problem)) << count << " elements";
      }
    }
  }
}

TEST(Fold, StreamsFromEveryAlignment) {
  for (const ncclDataType_t type : kTypes) {
    Problem problem = random_problem(type, Combine::sum, 2, 600 / kElementTypes[type].bytes, 1);
    problem.store = Store::streamed;
    const Elements expected = expected_of(problem);
    for (problem.misalignment = 0; problem.misalignment < 64; ++problem.misalignment) {
      ASSERT_TRUE(gives(problem, expected)) << "misaligned by " << problem.misalignment;
    }
  }
}

size_t any_below(size_t limit) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, limit)); }

TEST(Fold, AnyShapeMatchesTheReference) {
  EXPECT_TRUE(rc::check([] {
    const size_t sources = 1 + any_below(9);
    const size_t count = any_below(400);
    const size_t first = any_below(70);
    const size_t misalignment = any_below(8) * (any_below(2) == 0 ? 1 : 8);
    const size_t overwritten = any_below(2 * sources);
    const Store store = any_below(2) == 0 ? Store::cached : Store::streamed;
    const uint32_t divisor = std::max<size_t>(1, any_below(size_t{1} << any_below(33)));
    const uint64_t seed = any_below(SIZE_MAX);
    for (const ncclDataType_t type : kTypes) {
      Problem problem = random_problem(type, Combine::sum, sources, count, seed);
      problem.first = first;
      problem.misalignment = misalignment;
      if (overwritten < sources) problem.overwritten_source = overwritten;
      problem.store = store;
      const auto check = [&] {
        if (const auto result = matches_reference(problem); !result) RC_FAIL(result.message());
      };
      for (const Combine combine : kCombines) {
        problem.combine = combine;
        check();
      }
      problem.combine = Combine::sum;
      problem.divisor = divisor;
      check();
    }
  }));
}

TEST(Fold, TwoSourcesCommute) {
  for (const ncclDataType_t type : kTypes) {
    for (const Combine combine : kCombines) {
      Problem problem = random_problem(type, combine, 2, 5000, 1);
      const Elements expected = expected_of(problem);
      std::swap(problem.sources[0], problem.sources[1]);
      std::swap(problem.scales[0], problem.scales[1]);
      EXPECT_TRUE(gives(problem, expected));
    }
  }
}

TEST(Fold, ThousandsOfSources) {
  for (const ncclDataType_t type : kTypes) {
    Problem problem = random_problem(type, Combine::max, 3000, 70, 1);
    EXPECT_TRUE(matches_reference(problem));
    const uint64_t three = reference::is_float(type) ? encode(type, 3) : 3;
    problem = {type, Combine::sum, std::vector(3000, Elements(70, three)), {}, 3000};
    EXPECT_TRUE(gives(problem, Elements(70, type == ncclInt8 || type == ncclUint8 ? 0 : three)));
  }
}

// Bits written out by hand, which hold the reference to account too.
void expect_fold(ncclDataType_t type, Combine combine, const Elements& operands, uint64_t result,
                 uint32_t divisor = 1) {
  constexpr size_t kCount = 301;
  Problem problem{type, combine, {}, {}, divisor};
  for (const uint64_t operand : operands) problem.sources.emplace_back(kCount, operand);
  EXPECT_TRUE(gives(problem, Elements(kCount, result)));
  EXPECT_EQ(expected_of(problem)[0], result);
}

TEST(Fold, Bfloat16KeepsSmallTermsWhereverTheLargeOneSits) {
  for (size_t place = 0; place < 8; ++place) {
    Elements operands(8, 0x3f80);                               // 1
    operands[place] = 0x4380;                                   // 256
    expect_fold(ncclBfloat16, Combine::sum, operands, 0x4384);  // 264
  }
}

TEST(Fold, Float16AverageDoesNotOverflow) {
  expect_fold(ncclFloat16, Combine::sum, Elements(8, 0x7b53), 0x7b53, 8);  // 60,000
  expect_fold(ncclFloat16, Combine::sum, Elements(8, 0x7b53), 0x7c00);     // The sum does.
}

TEST(Fold, Float8Saturates) {
  expect_fold(ncclFloat8e4m3, Combine::sum, {0x7e, 0x7e}, 0x7e);      // 448
  expect_fold(ncclFloat8e5m2, Combine::product, {0x7b, 0xfb}, 0xfb);  // -57,344
  expect_fold(ncclFloat8e5m2, Combine::sum, {0x7c, 0x3c}, 0x7b);      // Infinity + 1
  expect_fold(ncclFloat8e5m2, Combine::sum, {0x7c, 0xfc}, 0x7f);      // Infinity - infinity
}

TEST(Fold, MinAndMaxIgnoreNaNsAndOrderZeros) {
  expect_fold(ncclFloat32, Combine::max, {0x7fc00000, 0xff800000}, 0xff800000);
  expect_fold(ncclFloat32, Combine::min, {0x3f800000, 0xff800001}, 0x3f800000);
  expect_fold(ncclFloat32, Combine::max, {0xffc00000, 0x7f800001}, 0x7fffffff);
  expect_fold(ncclFloat32, Combine::max, {0x80000000, 0}, 0);
  expect_fold(ncclFloat32, Combine::min, {0, 0x80000000}, 0x80000000);
}

TEST(Fold, IntegerAverageWrapsThenTruncatesTowardZero) {
  expect_fold(ncclInt8, Combine::sum, {100, 101}, 0xe5, 2);  // -55 / 2 = -27
  expect_fold(ncclUint8, Combine::sum, {100, 101}, 100, 2);
  expect_fold(ncclInt32, Combine::sum, {0x80000000}, 0xffffffff, 0x80000000);
  expect_fold(ncclInt32, Combine::sum, {0x80000000}, 0, UINT32_MAX);
  expect_fold(ncclUint64, Combine::sum, {UINT64_MAX}, 0x100000001, UINT32_MAX);
}

TEST(Scalar, WidensEveryNarrowFloat) {
  for (const ncclDataType_t type : kNarrowFloats) {
    for (const uint64_t element : every_element(type)) {
      const auto bits = static_cast<uint64_t>(scalar_from_element(type, &element));
      ASSERT_EQ(encode(ncclFloat32, reference::decode(ncclFloat32, bits)),
                encode(ncclFloat32, reference::decode(type, element)));
    }
  }
}

TEST(Scalar, ReciprocalIsInTheAccumulatorType) {
  EXPECT_EQ(reciprocal_scalar(ncclFloat8e4m3, 3), Scalar{std::bit_cast<uint32_t>(1.0F / 3)});
  EXPECT_EQ(reciprocal_scalar(ncclFloat64, 3), std::bit_cast<Scalar>(1.0 / 3));
  EXPECT_EQ(reciprocal_scalar(ncclInt8, 1), Scalar{1});
  EXPECT_THROW(reciprocal_scalar(ncclInt8, 2), Error);
}

}  // namespace
}  // namespace weft::host
