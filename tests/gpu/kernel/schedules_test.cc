// Every schedule, by every carriage.
#include <gtest/gtest.h>

#include <cstring>
#include <numeric>
#include <random>

#include "gpu/kernel/rig.h"
#include "schedule/schedule.h"
#include "schedule/seating.h"

namespace weft::gpu::test {
namespace {

using schedule::Collective, schedule::Shape;

constexpr std::byte kUntouched{0xee};
constexpr size_t kMargin = 32;  // Behind an output.

Bytes noise(size_t bytes, uint64_t seed) {
  Bytes result(bytes + sizeof seed);
  std::mt19937_64 random(seed);
  for (size_t at = 0; at < bytes; at += sizeof seed) {
    seed = random();
    std::memcpy(&result[at], &seed, sizeof seed);
  }
  result.resize(bytes);
  return result;
}

Bytes sum_of(const std::vector<Bytes>& inputs) {
  Bytes total(inputs[0].size());
  auto* const sums = reinterpret_cast<uint32_t*>(total.data());
  for (const Bytes& input : inputs) {
    const auto* const terms = reinterpret_cast<const uint32_t*>(input.data());
    for (size_t i = 0, count = total.size() / 4; i < count; ++i) sums[i] += terms[i];
  }
  return total;
}

// What a rank's output must hold. Empty where the call leaves it alone.
Bytes outcome(const Shape& shape, int rank, const std::vector<Bytes>& inputs, size_t block) {
  const auto part = [&](const Bytes& all) { return Bytes(&all[rank * block], &all[rank * block] + block); };
  Bytes joined;
  const auto join = [&](const Bytes& more) { joined.insert(joined.end(), more.begin(), more.end()); };
  switch (shape.collective) {
    case Collective::broadcast:
      return inputs[shape.root];
    case Collective::scatter:
      return part(inputs[shape.root]);
    case Collective::reduce_scatter:
      return part(sum_of(inputs));
    case Collective::reduce:
      return rank == shape.root ? sum_of(inputs) : Bytes();
    case Collective::gather:
    case Collective::all_gather:
      if (shape.collective == Collective::all_gather || rank == shape.root)
        std::ranges::for_each(inputs, join);
      return joined;
    case Collective::all_to_all:
      for (const Bytes& input : inputs) join(part(input));
      return joined;
    default:
      return sum_of(inputs);
  }
}

struct Way {
  const char* name;
  size_t block;  // In bytes, and odd for the calls that count in bytes.
  Carriage carriage;
  bool slots_only = false;
};

class Schedules : public testing::TestWithParam<Way> {
 protected:
  static void check(Rig& rig, Shape shape, size_t offset, uint32_t teams) {
    const Collective collective = shape.collective;
    const bool reduces = schedule::reduces(collective);
    shape.count = reduces ? GetParam().block / 4 : GetParam().block;
    if (!schedule::serves(rig.work(0, shape).shape)) return;
    SCOPED_TRACE(testing::Message() << name(collective) << " by " << name(shape.algorithm) << " on "
                                    << rig.ranks() << (shape.in_place ? " in place" : "") << " at offset "
                                    << offset);
    const size_t block = shape.count * (reduces ? 4 : 1);
    const bool splits = collective == Collective::reduce_scatter || collective == Collective::scatter ||
                        collective == Collective::all_to_all;
    const bool joins = collective == Collective::all_gather || collective == Collective::gather ||
                       collective == Collective::all_to_all;
    const size_t input_bytes = splits ? block * rig.ranks() : block;
    const size_t output_bytes = joins ? block * rig.ranks() : block;
    std::vector<Bytes> inputs;
    std::vector<Strand> strands;
    for (int rank = 0; rank < rig.ranks(); ++rank) {
      inputs.push_back(noise(input_bytes, rank));
      std::byte* const first =
          rig.upload(Bytes(std::max(input_bytes, output_bytes) + kMargin, kUntouched), offset);
      std::byte* const input = !shape.in_place ? rig.make<std::byte>(input_bytes)
                               : joins         ? first + rank * block
                                               : first;
      rig.copy(input, inputs.back().data(), input_bytes);
      Work work = rig.work(rank, shape);
      work.input = input;
      work.output = shape.in_place && splits ? first + rank * block : first;
      work.input_region = work.output_region = GetParam().carriage == Carriage::loan ? Rig::kRegion : 0;
      strands.push_back({work});
    }
    rig.run(strands, teams);
    for (int rank = 0; rank < rig.ranks(); ++rank) {
      Bytes expected = outcome(shape, rank, inputs, block);
      if (!shape.in_place) expected.resize(output_bytes + kMargin, kUntouched);
      ASSERT_TRUE(rig.download(strands[rank][0].output, expected.size()) == expected) << "on rank " << rank;
    }
  }

  static void check_all(const Wiring& wiring, uint32_t teams) {
    Rig rig(wiring);
    size_t turn = wiring.ranks;
    for (int collective = 0; collective <= static_cast<int>(Collective::barrier); ++collective) {
      if (collective == static_cast<int>(Collective::all_to_all_v)) continue;
      for (const schedule::Algorithm algorithm : schedule::kAlgorithms) {
        for (const bool in_place : {false, true}) {
          const Shape shape{.collective = static_cast<Collective>(collective),
                            .algorithm = algorithm,
                            .root = static_cast<int>(turn % wiring.ranks),
                            .in_place = in_place};
          if (in_place && shape.collective == Collective::all_to_all) continue;
          ASSERT_NO_FATAL_FAILURE(check(rig, shape, std::array{0, 4, 0, 0, 3, 0, 0}[++turn % 7], teams));
        }
      }
    }
  }
};

TEST_P(Schedules, ThreeRanksOnTwoChannels) {
  check_all({.ranks = 3, .channels = 2, .slots_only = GetParam().slots_only}, 0);
}

// All ranks share a block, which shows that no strand holds up another.
TEST_P(Schedules, LargeAndSmallJobs) {
  for (const int ranks : {1, 2, 5, 8}) check_all({.ranks = ranks, .slots_only = GetParam().slots_only}, 1);
}

TEST_P(Schedules, HierarchicalInEveryWayAcross) {
  const std::vector<schedule::Site> sites{{0, 0}, {1, 0}, {2, 0}, {0, 1}, {1, 0}, {2, 0}, {1, 0}};
  Rig rig({.ranks = 7, .slots_only = GetParam().slots_only});
  const auto upload = [&](auto table) {
    auto* const copy = rig.make<typename decltype(table)::value_type>(table.size());
    rig.copy(copy, table.data(), table.size_bytes());
    return copy;
  };
  const schedule::Hierarchy tables = schedule::Seating::of(sites)->copied(upload);
  Shape shape{.algorithm = schedule::Algorithm::hierarchical, .hierarchy = upload(std::span(&tables, 1))};
  for (size_t collective = 0; collective < schedule::kSteerableCollectives; ++collective) {
    for (const schedule::Algorithm across : schedule::hierarchical::kWaysAcross) {
      shape.collective = static_cast<Collective>(collective);
      shape.across = across;
      shape.root = (shape.root + 2) % rig.ranks();
      shape.in_place = !shape.in_place;
      ASSERT_NO_FATAL_FAILURE(check(rig, shape, 0, 1));
    }
  }
}

TEST_P(Schedules, ASendGoesByItsCarriage) {
  Rig rig({.slot_bytes = 32 << 10, .slots_only = GetParam().slots_only});
  const Bytes data = noise(GetParam().block, 1);
  Work send = rig.work(0, {.collective = Collective::send, .root = 1, .count = data.size()});
  Work receive = rig.work(1, {.collective = Collective::recv, .root = 0, .count = data.size()});
  send.input = rig.upload(data);
  send.input_region = GetParam().carriage == Carriage::slot ? 0 : Rig::kRegion;
  receive.output = rig.make<std::byte>(data.size());
  rig.run({{send}, {receive}});
  EXPECT_EQ(rig.await(1, 0, 0, 1).carriage, GetParam().carriage);
  EXPECT_TRUE(rig.download(receive.output, data.size()) == data);
}

TEST_P(Schedules, BlocksOfUnevenSizes) {
  constexpr int kRanks = 3;
  Rig rig({.ranks = kRanks, .channels = 2, .slots_only = GetParam().slots_only});
  const size_t stride = GetParam().block;
  const auto size = [&](int from, int to) {
    return std::array<size_t, 4>{0, stride, 1, stride / 2}[(2 * from + to) % 4];
  };
  std::vector<Strand> strands;
  for (int rank = 0; rank < kRanks; ++rank) {
    auto* const blocks = rig.make<schedule::UnevenBlock>(kRanks, Memory::pinned);
    size_t largest = 0;
    for (int peer = 0; peer < kRanks; ++peer) {
      blocks[peer] = {size(rank, peer), peer * stride, size(peer, rank), peer * stride};
      largest = std::max({largest, size(rank, peer), size(peer, rank)});
    }
    Work work = rig.work(rank, {.collective = Collective::all_to_all_v, .count = largest, .uneven = blocks});
    work.input = rig.upload(noise(kRanks * stride, rank));
    work.output = rig.upload(Bytes(kRanks * stride, kUntouched));
    work.input_region = GetParam().carriage == Carriage::loan ? Rig::kRegion : 0;
    strands.push_back({work});
  }
  rig.run(strands);
  for (int rank = 0; rank < kRanks; ++rank) {
    Bytes expected(kRanks * stride, kUntouched);
    for (int peer = 0; peer < kRanks; ++peer)
      std::copy_n(&noise(kRanks * stride, peer)[rank * stride], size(peer, rank), &expected[peer * stride]);
    EXPECT_TRUE(rig.download(strands[rank][0].output, expected.size()) == expected) << "on rank " << rank;
  }
}

INSTANTIATE_TEST_SUITE_P(By, Schedules,
                         testing::Values(Way{"FewLines", 7, Carriage::flagged},
                                         Way{"Lines", 4999, Carriage::flagged},
                                         Way{"Slots", 17'001, Carriage::slot},
                                         Way{"Loans", 17'001, Carriage::loan},
                                         Way{"SlotsOnly", 999, Carriage::slot, true}),
                         [](const auto& test) { return test.param.name; });

// More calls than a launch has room for, and more messages than a link holds, with an empty one among them.
TEST(Groups, SendsAndRecvsAdvanceTogether) {
  constexpr size_t kSizes[] = {20'000, 0, 1, 9'000, 300, 16};
  Rig rig({.channels = 2});
  std::vector<Strand> strands(5);
  for (const size_t count : kSizes) {
    for (const int rank : {0, 1}) {
      Work& send = strands[rank].emplace_back(
          rig.work(rank, {.collective = Collective::send, .root = 1 - rank, .count = count}));
      send.input = rig.upload(noise(count, count + rank));
      Work& receive = strands[2 + rank].emplace_back(
          rig.work(1 - rank, {.collective = Collective::recv, .root = rank, .count = count}));
      receive.output = rig.make<std::byte>(count);
    }
    Work& own =
        strands[4].emplace_back(rig.work(0, {.collective = Collective::send, .root = 0, .count = count}));
    own.input = rig.upload(noise(count, count + 2));
    own.output = rig.make<std::byte>(count);
  }
  rig.run(strands, 2);
  for (size_t sender = 0; sender < 3; ++sender) {
    for (const Work& work : strands[2 + sender]) {
      const size_t count = work.shape.count;
      EXPECT_TRUE(rig.download(work.output, count) == noise(count, count + sender))
          << count << " from " << sender;
    }
  }
  EXPECT_EQ(rig.status(0).sends[1].completed, std::size(kSizes));
  EXPECT_EQ(rig.status(0).receives[1].completed, std::size(kSizes));
}

}  // namespace
}  // namespace weft::gpu::test
