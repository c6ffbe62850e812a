// Weft's schedules, put through the checker.
#include <rapidcheck.h>

#include <algorithm>
#include <random>

#include "schedule/proven.h"

namespace weft::schedule::proof {
namespace {

using enum Collective;
using enum Algorithm;

// Those that one shape describes for all ranks.
constexpr std::array kEvenCollectives{broadcast,  reduce, all_gather, reduce_scatter, all_reduce,
                                      all_to_all, gather, scatter,    barrier};

bool shares_out(const Shape& shape) {
  return shape.algorithm == two_shot ||
         (shape.algorithm == ring && (shape.collective == all_reduce || shape.collective == barrier));
}

// The count that fills one round.
size_t round_count(const Shape& shape) {
  if (shares_out(shape)) return shape.slice * shape.ranks;
  return needs_scratch(shape) ? log_step::block_slice(shape) : shape.slice;
}

// Whether a round has work for every pair of ranks.
bool is_quadratic(const Shape& shape) {
  return shares_out(shape) || shape.collective == all_gather || shape.collective == reduce_scatter ||
         shape.collective == all_to_all || (shape.algorithm == one_shot && shape.collective == all_reduce);
}

std::vector<Shape> served_shapes(Algorithm algorithm, int ranks) {
  std::vector<Shape> shapes;
  for (const Collective collective : kEvenCollectives) {
    const Shape shape{.collective = collective,
                      .algorithm = algorithm,
                      .ranks = ranks,
                      .count = 1,
                      .slice = static_cast<size_t>(ranks)};
    if (serves(shape)) shapes.push_back(shape);
  }
  return shapes;
}

std::vector<Shape> in_several_sizes(Shape shape) {
  if (shape.collective == barrier) return {shape};
  std::vector<Shape> shapes;
  const auto add = [&](size_t grain, size_t grains_per_slice, size_t full_rounds, size_t rest) {
    shape.grain = grain;
    shape.slice = grain * grains_per_slice;
    if (!serves(shape)) shape.slice *= shape.ranks / 2;
    shape.count = full_rounds * round_count(shape) + rest;
    shapes.push_back(shape);
  };
  const size_t n = shape.ranks;
  const size_t pipeline = shape.algorithm == tree ? 2 * log_step::ceil_log2(shape.ranks) : 0;
  add(1, n * n, 0, (n + 1) / 2);            // Fewer elements than ranks.
  add(4, 2, 1, 0);                          // Exactly one round.
  add(3, 5, 1, 7);                          // A ragged last round.
  add(1, 2, pipeline + kLinkDepth + 1, 1);  // Enough to fill the links.
  return shapes;
}

// Small groups get every combination of size, root and placement. In the others, roots and placements take
// turns.
void prove_up_to_64_ranks(Algorithm algorithm) {
  constexpr int kExhaustiveRanks = 9;
  for (int ranks = 1; ranks <= 64; ++ranks) {
    for (const Shape& served : served_shapes(algorithm, ranks)) {
      int turn = ranks;
      for (Shape shape : in_several_sizes(served)) {
        if (ranks <= kExhaustiveRanks) {
          for (shape.root = 0; shape.root < ranks; ++shape.root) {
            for (const Placement placement : kPlacements) ASSERT_TRUE(proven(placed(shape, placement)));
          }
          continue;
        }
        for (int i = 0; i < (is_quadratic(shape) ? 1 : 3); ++i, ++turn) {
          shape.root = std::array{0, 1, ranks / 2, ranks - 1}[turn % 4];
          ASSERT_TRUE(proven(placed(shape, kPlacements[turn % 3])));
        }
      }
    }
  }
}

TEST(UpTo64Ranks, OneShot) { prove_up_to_64_ranks(one_shot); }
TEST(UpTo64Ranks, TwoShot) { prove_up_to_64_ranks(two_shot); }
TEST(UpTo64Ranks, Ring) { prove_up_to_64_ranks(ring); }
TEST(UpTo64Ranks, Tree) { prove_up_to_64_ranks(tree); }
TEST(UpTo64Ranks, LogStep) { prove_up_to_64_ranks(log_step); }

// An AlltoAllv in which rank i sends counts[i][j] elements to rank j. Blocks have gaps between them, and are
// received in reverse order.
testing::AssertionResult uneven_proven(const std::vector<std::vector<size_t>>& counts, size_t slice) {
  const auto ranks = static_cast<int>(counts.size());
  std::vector blocks(ranks, std::vector<UnevenBlock>(ranks));
  Call call = on_every_rank({.collective = all_to_all_v, .ranks = ranks, .slice = slice});
  for (int rank = 0; rank < ranks; ++rank) {
    size_t sent = 0;
    size_t received = 1;
    for (int to = 0, from = ranks - 1; to < ranks; ++to, --from) {
      blocks[rank][to].send_count = counts[rank][to];
      blocks[rank][to].send_offset = std::exchange(sent, sent + counts[rank][to] + to % 2);
      blocks[rank][from].recv_count = counts[from][rank];
      blocks[rank][from].recv_offset = std::exchange(received, received + counts[from][rank] + from % 3);
      call[rank].count = std::max({call[rank].count, counts[rank][to], counts[from][rank]});
    }
    call[rank].uneven = blocks[rank].data();
  }
  return proven(call);
}

TEST(UpTo64Ranks, AlltoAllv) {
  constexpr size_t kSlice = 3;
  constexpr size_t kLong = (kLinkDepth + 2) * kSlice + 1;
  std::mt19937 random(1);
  for (int ranks = 1; ranks <= 64; ++ranks) {
    std::vector counts(ranks, std::vector<size_t>(ranks));
    ASSERT_TRUE(uneven_proven(counts, kSlice)) << "with every block empty";
    for (auto& row : counts) std::generate(row.begin(), row.end(), [&] { return random() % (kSlice + 2); });
    // A few ranks go on for many rounds after the others have finished.
    for (int i = 0; i < 3; ++i) counts[random() % ranks][random() % ranks] = kLong + i * kSlice;
    counts[ranks / 2][ranks / 2] = kLong;
    ASSERT_TRUE(uneven_proven(counts, kSlice));
  }
}

// The first half of the ranks send to the second half.
Call pairs(int ranks, size_t count, size_t slice) {
  Call call = on_every_rank({.ranks = ranks, .count = count, .slice = slice});
  for (int rank = 0; rank < ranks; ++rank) {
    call[rank].collective = rank < ranks / 2 ? send : recv;
    call[rank].root = ranks - 1 - rank;
  }
  return call;
}

TEST(UpTo64Ranks, SendAndRecv) {
  for (int ranks = 2; ranks <= 64; ranks += 2) {
    for (const size_t count : {0, 1, 4, 5, 8 * kLinkDepth + 3}) ASSERT_TRUE(proven(pairs(ranks, count, 4)));
  }
}

TEST(HugeCounts, KeepTheirOffsets) {
  constexpr size_t kCount = (size_t{5} << 32) + 12345;
  for (const size_t slice : {size_t{1} << 30, size_t{3} << 32}) {
    for (const Algorithm algorithm : kAlgorithms) {
      for (const int ranks : {1, 2, 7}) {
        for (Shape shape : served_shapes(algorithm, ranks)) {
          if (shape.collective == barrier) continue;
          shape.root = ranks - 1;
          shape.count = kCount;
          shape.slice = slice;
          shape.grain = 1024;
          ASSERT_TRUE(proven(placed(shape, Placement::mixed)));
        }
      }
    }
    ASSERT_TRUE(proven(pairs(2, kCount, slice)));
    ASSERT_TRUE(uneven_proven({{kCount, 1, 0}, {2 * kCount, 0, kCount}, {3, kCount, 5}}, slice));
  }
}

template <typename Number>
Number between(Number least, Number most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<Number>(least, most + 1));
}

TEST(RandomShapes, AreProven) {
  EXPECT_TRUE(rc::check([] {
    const int ranks = between(1, 24);
    const auto shapes = served_shapes(
        ranks == 1 ? one_shot : *rc::gen::element(one_shot, two_shot, ring, tree, log_step), ranks);
    Shape shape = *rc::gen::elementOf(shapes);
    shape.root = between(0, ranks - 1);
    shape.grain = between<size_t>(1, 8);
    shape.slice = shape.grain * between<size_t>(1, 16);
    RC_PRE(serves(shape));
    if (shape.collective != barrier) shape.count = between<size_t>(1, 2 * kLinkDepth * round_count(shape));
    Call call = on_every_rank(shape);
    for (Shape& own : call) own.in_place = shape.collective != all_to_all && between(0, 1) == 1;
    const auto result = proven(call);
    if (!result) RC_FAIL(result.message());
  }));
}

TEST(RandomShapes, UnevenBlocksAreProven) {
  EXPECT_TRUE(rc::check([] {
    const int ranks = between(1, 6);
    std::vector counts(ranks, std::vector<size_t>(ranks));
    for (auto& row : counts) {
      for (size_t& count : row) count = between(0, 1) == 0 ? 0 : between<size_t>(1, 40);
    }
    const auto result = uneven_proven(counts, between<size_t>(1, 8));
    if (!result) RC_FAIL(result.message());
  }));
}

// Every collective at 100 and 257 ranks. From 1,000 up, schedules with work for every pair of ranks take
// seconds each, so fewer of them run, and a buffer that is shared out has shares for only three ranks.
void prove_large_samples(Algorithm algorithm) {
  for (const int ranks : {100, 257, 1000, 4095, 4096}) {
    for (Shape shape : served_shapes(algorithm, ranks)) {
      if (shape.collective == barrier) continue;
      shape.root = ranks / 3;
      if (!is_quadratic(shape)) {
        shape.count = (algorithm == tree ? 32 : kLinkDepth + 1) * round_count(shape) + 1;
      } else if (ranks < 1000) {
        shape.count = round_count(shape) + 1;
      } else if (shares_out(shape) && ranks != 4095) {
        shape.count = 3;
      } else {
        continue;
      }
      ASSERT_TRUE(proven(placed(shape, ranks <= 1000 ? Placement::mixed : Placement::apart)));
    }
  }
}

// One full round of a schedule that has work for every pair of ranks.
testing::AssertionResult full_round_proven(Collective collective, Algorithm algorithm, int ranks) {
  Shape shape{.collective = collective, .algorithm = algorithm, .ranks = ranks, .slice = 4096};
  shape.count = round_count(shape);
  return proven(on_every_rank(shape));
}

TEST(LargeGroups, OneShot) {
  prove_large_samples(one_shot);
  EXPECT_TRUE(full_round_proven(all_reduce, one_shot, 4096));
}

TEST(LargeGroups, TwoShot) {
  prove_large_samples(two_shot);
  EXPECT_TRUE(full_round_proven(all_reduce, two_shot, 1000));
}

TEST(LargeGroups, Ring) {
  prove_large_samples(ring);
  EXPECT_TRUE(full_round_proven(all_gather, ring, 1000));
}

TEST(LargeGroups, Tree) { prove_large_samples(tree); }

TEST(LargeGroups, LogStep) {
  prove_large_samples(log_step);
  EXPECT_TRUE(full_round_proven(all_gather, log_step, 4095));
  EXPECT_TRUE(full_round_proven(reduce_scatter, log_step, 1000));
}

}  // namespace
}  // namespace weft::schedule::proof
