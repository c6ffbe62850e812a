// The hierarchical schedule: its proofs, what it sends where, and when the model takes it.
#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "schedule/peers.h"
#include "schedule/proven.h"
#include "schedule/sites.h"

namespace weft::schedule::proof {
namespace {

using enum Collective;

constexpr std::array kSteerable{broadcast, reduce, all_gather, reduce_scatter, all_reduce};

std::string describe(const Sites& sites) {
  std::string text = "machine.socket by rank:";
  for (const Site& site : sites) text += fmt::format(" {}.{}", site.machine, site.socket);
  return text;
}

// Every collective, in every way across that serves it.
std::vector<Shape> shapes_on(const Seating& seating, const Sites& sites) {
  std::vector<Shape> shapes;
  for (const Collective collective : kSteerable) {
    for (const Algorithm across : hierarchical::kWaysAcross) {
      const Shape shape{.collective = collective,
                        .algorithm = Algorithm::hierarchical,
                        .ranks = static_cast<int>(sites.size()),
                        .across = across,
                        .hierarchy = &seating.hierarchy()};
      if (serves(shape)) shapes.push_back(shape);
    }
  }
  return shapes;
}

// The count that fills one round among the machines.
size_t full_round(const Shape& shape) {
  return shape.slice *
         (has_blocks(shape.collective) ? 1 : shape.hierarchy->rails * hierarchical::pieces_in_round(shape));
}

// Each rank after the first joins the socket of the one before, or opens a socket, or opens a machine.
std::vector<Sites> every_layout(int ranks) {
  if (ranks == 1) return {Sites(1)};
  std::vector<Sites> layouts;
  for (const Sites& fewer : every_layout(ranks - 1)) {
    const auto [machine, socket] = fewer.back();
    for (const Site next : {Site{machine, socket}, Site{machine, socket + 1}, Site{machine + 1, 0}})
      layouts.emplace_back(fewer).push_back(next);
  }
  return layouts;
}

// The ranks' numbers are drawn, and placements take turns.
TEST(Hierarchical, IsProvenForEveryLayoutAndRootOfUpTo6Ranks) {
  std::mt19937 random(1);
  size_t turn = 0;
  for (int ranks = 3; ranks <= 6; ++ranks) {
    for (Sites& sites : every_layout(ranks)) {
      std::shuffle(sites.begin(), sites.end(), random);
      const auto seating = Seating::of(sites);
      if (!seating) continue;
      for (Shape shape : shapes_on(*seating, sites)) {
        for (; shape.root < (is_one_way(shape.collective) ? ranks : 1); ++shape.root) {
          shape.slice = 2;
          // Enough to fill the links, and a ragged last round.
          shape.count = kLinkDepth * full_round(shape) + 1 + random() % full_round(shape);
          ASSERT_TRUE(proven(placed(shape, kPlacements[++turn % 3]))) << describe(sites);
        }
      }
    }
  }
}

void prove_sample(Sites sites, size_t most_rounds, std::mt19937& random) {
  std::shuffle(sites.begin(), sites.end(), random);
  const auto seating = Seating::of(sites);
  if (!seating) return;
  for (Shape shape : shapes_on(*seating, sites)) {
    if (is_one_way(shape.collective)) shape.root = static_cast<int>(random() % sites.size());
    shape.grain = 1 + random() % 3;
    shape.slice = shape.grain * (1 + random() % 3);
    const size_t rounds = shape.across == Algorithm::tree ? 4 * most_rounds : most_rounds;
    shape.count = 1 + random() % (rounds * full_round(shape));
    ASSERT_TRUE(proven(placed(shape, kPlacements[random() % 3]))) << describe(sites);
  }
}

TEST(Hierarchical, IsProvenForUnevenSamples) {
  std::mt19937 random(2);
  for (int sample = 0; sample < 28; ++sample) {
    const int least = 1 + sample % 4;
    const int spread = 1 + sample % 7;
    std::vector<std::vector<int>> machines(2 + random() % 4);
    for (std::vector<int>& sockets : machines) {
      sockets.resize(1 + random() % 4);
      for (int& ranks : sockets) ranks = least + static_cast<int>(random() % spread);
    }
    ASSERT_NO_FATAL_FAILURE(prove_sample(in_order(machines), 3, random));
  }
}

TEST(Hierarchical, IsProvenForLargeSamples) {
  std::mt19937 random(3);
  Sites with_a_short_machine = in_order(19, {4, 4});
  with_a_short_machine.resize(147);
  for (const Sites& sites : {with_a_short_machine, in_order(2, {32, 32}), in_order({{32}, {1}, {10, 11}})})
    ASSERT_NO_FATAL_FAILURE(prove_sample(sites, 2, random));

  const Sites sites = in_order(255, {4, 4});
  const auto seating = Seating::of(sites);
  for (Shape shape : shapes_on(*seating, sites)) {
    if (hierarchical::pieces_in_round(shape) > 1) continue;  // Those have work for every pair of ranks.
    shape.count = full_round(shape) + 1;
    EXPECT_TRUE(proven(on_every_rank(shape)));
  }
}

TEST(Hierarchical, KeepsTheOffsetsOfHugeCounts) {
  const Sites sites = in_order({{2, 2}, {3}, {5}});
  const auto seating = Seating::of(sites);
  for (Shape shape : shapes_on(*seating, sites)) {
    shape.count = (size_t{5} << 32) + 12345;
    shape.slice = size_t{1} << 31;
    shape.grain = 1024;
    EXPECT_TRUE(proven(placed(shape, Placement::mixed)));
  }
}

// In elements, over all ranks.
struct Traffic {
  size_t between_machines = 0;
  size_t between_sockets = 0;
};

// It must all go over the links that peers_of foresees.
Traffic traffic_of(const Shape& shape, const Sites& sites) {
  Traffic traffic;
  for (int rank = 0; rank < shape.ranks; ++rank) {
    const std::set<int> linked = peers_of(shape, rank);
    const Extent whole = extent(shape, rank);
    for (Index at; at.round < whole.rounds; at = after(at, whole)) {
      const Step one = step(shape, rank, at);
      for (int i = 0; i < one.to.count; ++i) {
        const int receiver = wrap(one.to.first + i, shape.ranks);
        EXPECT_TRUE(receiver == rank || linked.contains(receiver)) << rank << " to " << receiver;
        const Site& peer = sites[receiver];
        if (peer.machine != sites[rank].machine) {
          traffic.between_machines += one.count;
        } else if (peer.socket != sites[rank].socket) {
          traffic.between_sockets += one.count;
        }
      }
    }
  }
  return traffic;
}

TEST(Hierarchical, TakesDataToAMachineOnlyOnce) {
  for (const Sites& sites : {in_order(4, {4}), round_robin(4, 18), in_order({{1}, {2, 5}, {3, 3, 3}, {4}})}) {
    const auto seating = Seating::of(sites);
    for (Shape shape : shapes_on(*seating, sites)) {
      if (shape.across == Algorithm::log_step) continue;  // It sends more, to save hops.
      shape.count = 1001;
      shape.slice = 16;
      const size_t copies = has_blocks(shape.collective)     ? sites.size()
                            : shape.collective == all_reduce ? 2
                                                             : 1;
      EXPECT_EQ(traffic_of(shape, sites).between_machines, 3 * copies * shape.count)
          << name(shape.collective) << " by " << name(shape.across) << ", " << describe(sites);
    }
  }
}

TEST(Hierarchical, TakesDataToASocketOnlyOnce) {
  // Each has three sockets more than machines.
  for (Sites sites : {in_order(3, {4, 4}), in_order({{2, 2, 2}, {3, 4}}), in_order({{3, 3, 3, 3}})}) {
    std::shuffle(sites.begin(), sites.end(), std::mt19937(4));
    const auto seating = Seating::of(sites);
    const Shape shape{.algorithm = Algorithm::hierarchical,
                      .ranks = static_cast<int>(sites.size()),
                      .count = 1001,
                      .slice = 16,
                      .hierarchy = &seating->hierarchy()};
    EXPECT_EQ(traffic_of(shape, sites).between_sockets, 3 * (2 * shape.count)) << describe(sites);
  }
}

TEST(Seating, HasARailForEachRankOfTheSmallestMachineUnlessItsSocketsDiffer) {
  const auto rails = [](const Sites& sites) { return Seating::of(sites)->hierarchy().rails; };
  EXPECT_EQ(rails(in_order({{4, 4}, {3}, {8}})), 3);
  EXPECT_EQ(rails(in_order(2, {5, 4})), 8);
  EXPECT_EQ(rails(in_order(2, {7, 1})), 8) << "such sockets are not worth six rails";
  EXPECT_EQ(Seating::of(in_order(1, {8})), nullptr);
  EXPECT_EQ(Seating::of(in_order(8, {1})), nullptr);
}

TEST(ChoiceAcrossMachines, SendsNoMoreOverTheNetworkThanItMustForLargeCalls) {
  for (const Sites& sites : {in_order(4, {4}), round_robin(4, 16), in_order({{4, 4}, {4, 4}, {3, 3}, {5}})}) {
    for (const bool crowded : {false, true}) {
      Fabric fabric = fabric_of(sites);
      fabric.crowded = crowded;
      for (const Collective collective : kSteerable) {
        const size_t whole = size_t{4} << 20;
        const size_t blocks = has_blocks(collective) ? sites.size() : 1;
        const Shape shape = choose(fabric, {collective, whole / blocks, 4});
        EXPECT_LE(traffic_of(shape, sites).between_machines, 3 * whole * (collective == all_reduce ? 2 : 1))
            << name(collective) << " by " << name(shape.algorithm) << ", " << describe(sites);
      }
    }
  }
}

TEST(ChoiceAcrossMachines, GivesARankFewLinksInALargeJob) {
  for (const Sites& sites : {in_order(32, {4, 4}), round_robin(16, 256), in_order(256, {1})}) {
    for (const bool crowded : {false, true}) {
      Fabric fabric = fabric_of(sites);
      fabric.crowded = crowded;
      for (const Collective collective : kSteerable) {
        for (size_t count = 1; count < size_t{1} << 32; count *= 8) {
          const Shape shape = choose(fabric, {collective, count, 4});
          for (const int rank : {0, 1, 17, 255})
            EXPECT_LE(peers_of(shape, rank).size(), 20U)
                << name(collective) << " by " << name(shape.algorithm);
        }
      }
    }
  }
}

TEST(ChoiceAcrossMachines, GoesAcrossInFewHopsOnlyWhileTheCallIsSmall) {
  const Fabric fabric = fabric_of(round_robin(100, 600));
  const auto across = [&](size_t count) {
    const Shape shape = choose(fabric, {all_reduce, count, 4});
    EXPECT_EQ(shape.algorithm, Algorithm::hierarchical) << count;
    return shape.across;
  };
  EXPECT_EQ(across(1), Algorithm::log_step);
  EXPECT_EQ(across(size_t{1} << 30), Algorithm::ring);
}

TEST(ChoiceAcrossMachines, LeavesTheWayAcrossToNoTuner) {
  Fabric fabric = fabric_of(round_robin(100, 600));
  const Demand demand{all_reduce, size_t{1} << 30, 4};
  const Shape untuned = *shape_for(fabric, demand, Algorithm::hierarchical);
  fabric.corrections.emplace()[static_cast<size_t>(Algorithm::hierarchical)].fill({.per_hop = 1e9});
  EXPECT_TRUE(*shape_for(fabric, demand, Algorithm::hierarchical) == untuned);
  EXPECT_NE(choose(fabric, demand).algorithm, Algorithm::hierarchical);
}

TEST(ChoiceAcrossMachines, FoldsAtOnceWhenDeterministic) {
  Fabric fabric = fabric_of(in_order(16, {4}));
  fabric.deterministic = true;
  for (const Collective collective : {reduce, reduce_scatter, all_reduce})
    EXPECT_TRUE(folds_at_once(choose(fabric, {collective, size_t{1} << 24, 4}))) << name(collective);
}

TEST(ChoiceOnOneMachine, HeedsSocketsOnlyIfSteered) {
  const Fabric plain = fabric_of(in_order(1, {64}));
  Fabric sockets = fabric_of(in_order(1, {32, 32}));
  for (const Collective collective : kSteerable) {
    for (size_t count = 1; count < size_t{1} << 32; count *= 4)
      EXPECT_TRUE(choose(sockets, {collective, count, 4}) == choose(plain, {collective, count, 4})) << count;
  }
  sockets.steering.set(Decider::setting, Parameter::algorithm, "NVLSTree");
  EXPECT_EQ(choose(sockets, {all_reduce, 1, 4}).algorithm, Algorithm::hierarchical);
  EXPECT_THAT(why_not(plain, {all_reduce, 1, 4}, Algorithm::hierarchical, Protocol::simple),
              testing::HasSubstr("several machines or sockets"));
}

}  // namespace
}  // namespace weft::schedule::proof
