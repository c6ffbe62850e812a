// What the choice of a schedule promises, whatever its prices, and how NCCL_ALGO narrows it.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "base/error.h"
#include "schedule/cost_model.h"
#include "schedule/proven.h"
#include "schedule/sites.h"

namespace weft::schedule {
namespace {

using enum Collective;
using enum Algorithm;
using testing::AnyOf;
using testing::HasSubstr;

constexpr size_t kMessageBytes = size_t{64} << 10;
constexpr std::array<size_t, 6> kCounts{1, 100, 5000, 100'000, size_t{1} << 24, size_t{1} << 33};
constexpr std::array kReductions{all_reduce, reduce, reduce_scatter};

Fabric one_machine(int ranks) { return {.ranks = ranks, .message_bytes = kMessageBytes}; }

Fabric cluster(int ranks) {
  return {.ranks = ranks, .machines = (ranks + 7) / 8, .networked = true, .message_bytes = kMessageBytes};
}

std::vector<Fabric> fabrics(int ranks) {
  Fabric crowded = one_machine(ranks);
  crowded.crowded = true;
  Fabric seated = cluster(ranks);
  seated.seating = Seating::of(proof::round_robin(seated.machines, ranks));
  return {one_machine(ranks), crowded, cluster(ranks), seated};
}

Steering nccl_algo(std::string_view text) {
  Steering steering;
  steering.set(Decider::setting, Parameter::algorithm, text);
  return steering;
}

// The text of the ncclInvalidUsage that the action throws.
std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ncclInvalidUsage);
    return error.what();
  }
  return "nothing was thrown";
}

void expect_sound_choice(const Fabric& fabric, const Demand& demand) {
  const Shape shape = choose(fabric, demand);
  ASSERT_TRUE(serves(shape));
  EXPECT_EQ(shape.collective, demand.collective);
  EXPECT_EQ(shape.ranks, fabric.ranks);
  EXPECT_EQ(shape.count, demand.count);
  EXPECT_LE(shape.slice * demand.element_bytes, fabric.message_bytes);
  EXPECT_EQ(shape.slice % shape.grain, 0U);
  EXPECT_TRUE(proof::proven(proof::on_every_rank(shape)));
}

TEST(Choice, IsAlwaysAProvenShape) {
  for (const int ranks : {1, 2, 3, 8, 21}) {
    for (const Fabric& fabric : fabrics(ranks)) {
      expect_sound_choice(fabric, {barrier, 1});
      for (const size_t count : {1, 100, 5000, 100'000}) {
        for (const Collective collective : {broadcast, all_gather, all_to_all, gather, scatter}) {
          expect_sound_choice(fabric, {collective, count});
        }
        for (const Collective collective : kReductions) {
          expect_sound_choice(fabric, {collective, count, 8});
          expect_sound_choice(fabric, {collective, count, 2, true});
        }
      }
    }
  }
}

void expect_folds_at_once(const Fabric& fabric, size_t element_bytes, bool narrow_float) {
  for (const Collective collective : kReductions) {
    for (const size_t count : kCounts) {
      EXPECT_TRUE(folds_at_once(choose(fabric, {collective, count, element_bytes, narrow_float})))
          << name(collective) << " of " << count << " among " << fabric.ranks;
    }
  }
}

TEST(Choice, FoldsAtOnceWhenDeterministic) {
  for (const int ranks : {1, 2, 7, 64, 4096}) {
    for (Fabric fabric : fabrics(ranks)) {
      fabric.deterministic = true;
      expect_folds_at_once(fabric, 4, false);
    }
  }
}

TEST(Choice, RoundsNarrowFloatsOnceAmongUpTo16RanksOnOneMachine) {
  for (int ranks = 1; ranks <= 16; ++ranks) {
    for (Fabric fabric : fabrics(ranks)) {
      fabric.machines = 1;
      for (const size_t element_bytes : {1, 2}) expect_folds_at_once(fabric, element_bytes, true);
    }
  }
}

TEST(Choice, IsLogarithmicForTinyCallsOnThousandsOfRanks) {
  for (const int ranks : {1000, 2048, 4095, 4096}) {
    for (const Collective collective : {broadcast, reduce, all_gather, reduce_scatter, all_reduce, barrier}) {
      EXPECT_THAT(choose(cluster(ranks), {collective, 1, 4}).algorithm, AnyOf(tree, log_step))
          << name(collective) << " among " << ranks;
    }
  }
}

// The elements that the busiest rank sends, for each element of the count. Two full rounds stand for all.
double most_sent(Shape shape) {
  shape.count = 2 * shape.slice * (shape.collective == all_reduce ? shape.ranks : 1);
  size_t most = 0;
  for (const int rank : {0, 1, shape.ranks - 1}) {
    const Extent whole = extent(shape, rank);
    size_t sent = 0;
    for (Index at; at.round < whole.rounds; at = after(at, whole)) {
      const Step s = step(shape, rank, at);
      const bool counts_itself = wrap(rank - s.to.first, shape.ranks) < s.to.count;
      sent += s.count * (s.to.count - (counts_itself ? 1 : 0));
    }
    most = std::max(most, sent);
  }
  return static_cast<double>(most) / static_cast<double>(shape.count);
}

TEST(Choice, SendsNoMoreThanItMustForHugeCallsOnThousandsOfRanks) {
  for (const int ranks : {1000, 4096}) {
    const auto chosen = [&](Collective collective) {
      return choose(cluster(ranks), {collective, size_t{1} << 34, 4});
    };
    EXPECT_LE(most_sent(chosen(all_reduce)), 2) << ranks;
    EXPECT_LE(most_sent(chosen(all_gather)), ranks - 1) << ranks;
    EXPECT_LE(most_sent(chosen(reduce_scatter)), ranks - 1) << ranks;
    EXPECT_LE(most_sent(chosen(broadcast)), 1) << ranks;
    EXPECT_EQ(chosen(reduce).algorithm, ring) << ranks;  // No other gives the root only one copy to receive.
  }
}

TEST(Choice, FollowsNcclAlgo) {
  for (const Algorithm algorithm : kAlgorithms) {
    Fabric fabric = proof::fabric_of(proof::in_order(1, {4, 4}));
    fabric.steering = nccl_algo(name(algorithm));
    for (const size_t count : kCounts) {
      EXPECT_EQ(choose(fabric, {all_reduce, count, 4}).algorithm, algorithm);
      EXPECT_EQ(choose(fabric, {all_reduce, count, 2, true}).algorithm, algorithm);
      EXPECT_EQ(choose(fabric, {all_to_all, count}).algorithm, one_shot);
    }
  }
}

TEST(Choice, NeverPricesANarrowerProtocolLower) {
  for (const int ranks : {2, 3, 16, 1000}) {
    for (const Fabric& fabric : fabrics(ranks)) {
      for (const Collective collective : {broadcast, reduce, all_gather, reduce_scatter, all_reduce}) {
        for (const size_t count : kCounts) {
          const Demand demand{collective, count};
          EXPECT_EQ(choose(fabric, demand).protocol, Protocol::simple);
          for (const Algorithm algorithm : kAlgorithms) {
            double narrower = 1e300;
            for (const Protocol protocol : kProtocols) {
              const auto shape = shape_for(fabric, demand, algorithm, protocol);
              if (!shape) continue;
              const double estimate = estimate_microseconds(fabric, demand, *shape);
              EXPECT_LT(estimate, std::exchange(narrower, estimate)) << name(algorithm) << name(protocol);
            }
          }
        }
      }
    }
  }
}

TEST(Choice, KeepsAChunkThatHoldsAnElementOfEveryBlock) {
  const Fabric fabric = cluster(1024);
  const Demand demand{reduce_scatter, 1000, 8};
  const Shape usual = *shape_for(fabric, demand, log_step);
  EXPECT_EQ(with_chunk(fabric, demand, usual, 5000).slice, 512U);
  EXPECT_EQ(with_chunk(fabric, demand, usual, 4000).slice, usual.slice);
}

TEST(Choice, FailsWhenNcclAlgoLeavesNothing) {
  Fabric fabric = one_machine(8);
  fabric.steering = nccl_algo("Tree");
  EXPECT_THAT(refusal([&] {
                choose(fabric, {all_gather, 1});
              }),
              HasSubstr("NCCL_ALGO allows no algorithm that can run AllGather"));
  fabric.deterministic = true;
  EXPECT_THAT(refusal([&] { choose(fabric, {all_reduce, 1, 4}); }), HasSubstr("WEFT_DETERMINISTIC"));
  fabric.ranks = 1;
  EXPECT_EQ(choose(fabric, {all_gather, 1}).algorithm, one_shot) << "a lone rank only copies";
}

std::string allowed(std::string_view text, Collective collective = all_reduce) {
  const Steering::Wish wish = nccl_algo(text).wish(collective, Parameter::algorithm);
  std::vector<const char*> names;
  for (const Algorithm algorithm : kAlgorithms) {
    if (wish.allows(algorithm)) names.push_back(name(algorithm));
  }
  return fmt::to_string(fmt::join(names, " "));
}

constexpr const char* kEverything = "OneShot TwoShot Ring Tree LogStep Hierarchical";

TEST(NcclAlgo, ListsOrExcludesAlgorithms) {
  EXPECT_EQ(allowed(""), kEverything);
  EXPECT_EQ(allowed("Tree,OneShot"), "OneShot Tree");
  EXPECT_EQ(allowed(" rING , logstep ;"), "Ring LogStep");
  EXPECT_EQ(allowed("^Ring,Tree"), "OneShot TwoShot LogStep Hierarchical");
}

TEST(NcclAlgo, KnowsNcclsNames) {
  EXPECT_EQ(allowed("CollNetDirect"), "OneShot");
  EXPECT_EQ(allowed("NVLS"), "TwoShot");
  EXPECT_EQ(allowed("PAT"), "LogStep");
  EXPECT_EQ(allowed("NVLSTree"), "Hierarchical");
  EXPECT_EQ(allowed("CollNetChain"), "");
  EXPECT_EQ(allowed("^CollNetChain"), kEverything);
}

TEST(NcclAlgo, LetsAClauseOverrideOneCollective) {
  constexpr const char* kText = "Ring,Tree; allgather : ^PAT;Broadcast:OneShot";
  EXPECT_EQ(allowed(kText, reduce), "Ring Tree");
  EXPECT_EQ(allowed(kText, all_gather), "OneShot TwoShot Ring Tree Hierarchical");
  EXPECT_EQ(allowed(kText, broadcast), "OneShot");
  EXPECT_EQ(allowed(kText, barrier), kEverything);
  EXPECT_EQ(allowed("AllReduce:Tree", reduce), kEverything);
  EXPECT_EQ(allowed("AllReduce:Tree;AllReduce:Ring"), "Ring");
}

TEST(NcclAlgo, NamesWhatItCannotRead) {
  for (const char* word : {"Rng", "^Tree", "Ring Tree"}) {
    EXPECT_THAT(refusal([&] { allowed(fmt::format("Ring,{}", word)); }),
                HasSubstr(fmt::format("NCCL_ALGO: '{}' is no algorithm", word)));
  }
  for (const char* clause : {"Tree", "AlltoAll:Ring", "Everything:Ring", "AllReduce:", "Reduce:Ring:Tree"}) {
    EXPECT_THAT(refusal([&] { allowed(fmt::format("Ring;{}", clause)); }),
                HasSubstr(fmt::format("NCCL_ALGO: '{}' should be", clause)));
  }
}

}  // namespace
}  // namespace weft::schedule
