// The checker rejects real schedules with one fault put in, and says where and why.
#include "schedule/checker.h"

#include <gmock/gmock.h>

namespace weft::schedule::proof {
namespace {

using enum Collective;
using enum Algorithm;

// Two rounds where the buffer is not shared out.
Shape small(Collective collective, Algorithm algorithm, int ranks = 4) {
  return {.collective = collective, .algorithm = algorithm, .ranks = ranks, .count = 8, .slice = 4};
}

Shape in_place(Shape shape) {
  shape.in_place = true;
  return shape;
}

// Lets `edit` change the rank's steps of one phase.
std::string mutated(const Shape& shape, int rank, int phase, const std::function<void(Step&)>& edit) {
  const auto edited = [&](const Shape& own, int who, Index at) {
    Step result = step(own, who, at);
    if (who == rank && at.phase == phase) edit(result);
    return result;
  };
  return check(on_every_rank(shape), {.step = edited}).reason;
}

TEST(Checker, RejectsADroppedContribution) {
  EXPECT_EQ(mutated(small(reduce, one_shot), 0, 0, [](Step& s) { --s.from.count; }),
            "rank 0, round 0, phase 0: the final result lacks the contribution of rank 3");
}

TEST(Checker, RejectsADoubledContribution) {
  const auto one_partner = [](const Shape& shape, int rank, Index at) {
    Step s = step(shape, rank, at);
    s.from.first = s.to.first = rank ^ 1;
    return s;
  };
  EXPECT_EQ(check(on_every_rank(small(all_reduce, log_step)), {.step = one_partner}).reason,
            "rank 0, round 0, phase 4: the final result has the contribution of rank 1 twice");
}

TEST(Checker, RejectsWrongOffsets) {
  EXPECT_EQ(mutated(small(gather, one_shot), 0, 0, [](Step& s) { ++s.target.offset; }),
            "rank 0, round 0, phase 0: output[13] holds input[4] of rank 1 instead of input[5] of rank 1");
  EXPECT_EQ(mutated(small(reduce, ring), 2, 0, [](Step& s) { s.source.offset = 1; }),
            "rank 2, round 0, phase 0: folds input[1] with input[4]");
  EXPECT_EQ(
      mutated(small(reduce, ring), 0, 0, [](Step& s) { s.target.offset = 0; }),
      "rank 0, round 0, phase 0: output[0] holds the result of input[4] instead of the result of input[0]");
}

TEST(Checker, RejectsAnOffsetCutTo32Bits) {
  Shape shape = small(broadcast, ring);
  shape.slice = size_t{1} << 31;
  shape.count = 3 * shape.slice;
  EXPECT_EQ(mutated(shape, 0, 0, [](Step& s) { s.source.offset = static_cast<uint32_t>(s.source.offset); }),
            "rank 0, round 0, phase 0: output[4294967296] holds input[0] of rank 0 "
            "instead of input[4294967296] of rank 0");
}

TEST(Checker, RejectsAnUnfinishedOutput) {
  const auto one_round = [](const Shape& shape, int rank) { return Extent{1, extent(shape, rank).phases}; };
  EXPECT_EQ(check(on_every_rank(small(broadcast, tree)), {.extent = one_round}).reason,
            "rank 0, at the end: output[0] holds nothing instead of input[0] of rank 0");
}

TEST(Checker, RejectsAReadBeforeTheWrite) {
  EXPECT_EQ(mutated(small(all_gather, log_step), 1, 0, [](Step& s) { s = {}; }),
            "rank 1, round 0, phase 1: reads scratch[0] before it is written");
}

TEST(Checker, RejectsAccessOutOfBounds) {
  EXPECT_EQ(mutated(small(broadcast, ring), 0, 0, [](Step& s) { s.source.offset = 5; }),
            "rank 0, round 0, phase 0: input[5, +4) is out of bounds of 8 elements");
  EXPECT_EQ(mutated(in_place(small(scatter, one_shot)), 0, 3, [](Step& s) { s.target.offset = 8; }),
            "rank 0, round 0, phase 3: output[8, +4) is out of bounds of 8 elements");
  EXPECT_EQ(mutated(small(all_gather, log_step), 0, 0, [](Step& s) { s.target.offset = 11; }),
            "rank 0, round 0, phase 0: scratch[11, +2) is out of bounds of 12 elements");
}

TEST(Checker, RejectsTouchingAbsentBuffers) {
  EXPECT_EQ(mutated(small(reduce, ring), 2, 0, [](Step& s) { s.target = output(0); }),
            "rank 2, round 0, phase 0: touches the output, which may be null here");
  EXPECT_EQ(mutated(in_place(small(broadcast, ring)), 2, 0, [](Step& s) { s.source = input(0); }),
            "rank 2, round 0, phase 0: touches the input, which may be null here");
  EXPECT_EQ(mutated(small(reduce, ring), 2, 0, [](Step& s) { s.target = scratch(0); }),
            "rank 2, round 0, phase 0: touches the scratch, which may be null here");
}

TEST(Checker, RejectsWritingTheInput) {
  EXPECT_EQ(mutated(small(reduce, ring), 2, 0, [](Step& s) { s.target = s.source; }),
            "rank 2, round 0, phase 0: writes to the input");
}

TEST(Checker, RejectsWhatBreaksOnlyInPlace) {
  const auto folds_first = [](const Shape& shape, int rank, Index at) {
    return step(shape, rank, {at.round, rank == 0 ? 1 - at.phase : at.phase});
  };
  Call call = on_every_rank(small(all_reduce, one_shot));
  call[1].in_place = true;
  EXPECT_EQ(check(call, {.step = folds_first}).reason, "");
  call[0].in_place = true;
  EXPECT_EQ(check(call, {.step = folds_first}).reason,
            "rank 0, round 0, phase 1: reads input[4, +4) after it was overwritten in place");
  EXPECT_EQ(mutated(in_place(small(reduce, ring)), 0, 0, [](Step& s) { --s.target.offset; }),
            "rank 0, round 0, phase 0: its source and target overlap in part");
}

TEST(Checker, RejectsWrongLengths) {
  EXPECT_EQ(mutated(small(gather, one_shot), 1, 0, [](Step& s) { ++s.count; }),
            "rank 1, round 0, phase 0: a message of 5 elements is longer than a slice of 4");
  EXPECT_EQ(mutated(small(gather, one_shot), 1, 0, [](Step& s) { s.count = 0; }),
            "rank 0, round 0, phase 0: expects 4 elements, but rank 1, round 0, phase 0 sent 0");
}

TEST(Checker, RejectsAWriteBetweenUnevenBlocks) {
  const UnevenBlock block{.send_count = 2, .send_offset = 0, .recv_count = 2, .recv_offset = 1};
  const Shape shape{.collective = all_to_all_v, .count = 2, .slice = 2, .uneven = &block};
  EXPECT_EQ(mutated(shape, 0, 0, [](Step& s) { s.target.offset = 0; }),
            "rank 0, round 0, phase 0: output[0] holds input[0] of rank 0 instead of nothing");
}

TEST(Checker, RejectsALeftoverMessage) {
  EXPECT_EQ(mutated(small(reduce, ring), 0, 0, [](Step& s) { s.to = only(1); }),
            "rank 0, round 0, phase 0: its message is left over");
}

TEST(Checker, RejectsMalformedSteps) {
  const Shape shape = small(reduce, one_shot);
  EXPECT_EQ(mutated(shape, 1, 0, [](Step& s) { s.to = only(4); }),
            "rank 1, round 0, phase 0: 1 peers from rank 4 are out of range");
  EXPECT_EQ(mutated(shape, 1, 0, [](Step& s) { s.source = {}; }),
            "rank 1, round 0, phase 0: has a target or receivers, but no operand");
  EXPECT_EQ(mutated(shape, 0, 0, [](Step& s) { s.source = {}; }),
            "rank 0, round 0, phase 0: is among its own senders, but has no source");
  EXPECT_EQ(mutated(small(broadcast, ring), 1, 0, [](Step& s) { s.target = {}; }),
            "rank 1, round 0, phase 0: receives one message, and has neither source nor target");
}

TEST(Checker, RejectsWaitingForAMessageThatNeverComes) {
  EXPECT_EQ(mutated(small(gather, one_shot), 2, 0, [](Step& s) { s = {}; }),
            "rank 0, round 0, phase 1: deadlock, waiting for a message from rank 2, which has finished");
  const auto all_fold_first = [](const Shape& shape, int rank, Index at) {
    return step(shape, rank, {at.round, 1 - at.phase});
  };
  EXPECT_EQ(check(on_every_rank(small(all_reduce, one_shot)), {.step = all_fold_first}).reason,
            "rank 0, round 0, phase 0: deadlock, waiting for a message from rank 1, round 0, phase 0");
}

TEST(Checker, RejectsWhatNeedsDeeperLinks) {
  const Schedule sends_everything_first{
      [](const Shape& shape, int rank) {
        return Extent{2, static_cast<int>(extent(shape, rank).rounds)};
      },
      [](const Shape& shape, int rank, Index at) {
        return step(shape, rank, {static_cast<size_t>(at.phase), static_cast<int>(at.round)});
      }};
  Shape shape = small(all_reduce, one_shot, 2);
  shape.count = kLinkDepth * shape.slice;
  EXPECT_EQ(check(on_every_rank(shape), sends_everything_first).reason, "");
  ++shape.count;
  EXPECT_THAT(check(on_every_rank(shape), sends_everything_first).reason,
              testing::HasSubstr("deadlock, waiting for room on the link to rank 1"));
}

TEST(Checker, RejectsFalseMarks) {
  const auto marked = [](const Shape& shape, int rank, int phase, Content mark) {
    return mutated(shape, rank, phase, [&](Step& s) { s.result = mark; });
  };
  const Shape chain = small(reduce, ring);  // From rank 1 by 2 and 3 to 0.
  EXPECT_EQ(marked(chain, 2, 0, Content::raw),
            "rank 2, round 0, phase 0: is marked raw, but is not the rank's own input");
  EXPECT_EQ(marked(chain, 1, 0, Content::final), "rank 1, round 0, phase 0: is marked final, but is partial");
  EXPECT_EQ(marked(chain, 3, 0, Content::final),
            "rank 3, round 0, phase 0: the final result lacks the contribution of rank 0");
  EXPECT_EQ(
      marked(chain, 0, 0, Content::partial),
      "rank 0, at the end: output[0] holds a partial result of input[0] instead of the result of input[0]");
  EXPECT_EQ(marked(small(all_reduce, tree), 1, 1, Content::partial),
            "rank 1, round 2, phase 1: is marked partial, but is final");
  EXPECT_EQ(marked(small(reduce_scatter, log_step, 2), 0, 0, Content::raw),
            "rank 0, round 0, phase 3: folds an operand that was never scaled");
  EXPECT_EQ(marked(small(broadcast, ring), 1, 0, Content::partial),
            "rank 1, round 0, phase 0: folds or is marked partial, but Broadcast does not reduce");
}

TEST(Checker, RejectsScalingOrDividingOtherThanOnce) {
  EXPECT_EQ(mutated(small(all_reduce, tree), 1, 1, [](Step& s) { s.source = input(s.target.offset); }),
            "rank 1, round 2, phase 1: folds an operand that is already final");
  EXPECT_EQ(mutated(small(reduce, ring, 2), 0, 0, [](Step& s) { s.source = {}; }),
            "rank 0, round 0, phase 0: copies a raw message, which leaves it unscaled");
}

TEST(Checker, RejectsAFoldOutOfRankOrder) {
  EXPECT_EQ(mutated(small(reduce, one_shot), 0, 0, [](Step& s) { s.from.first = 1; }),
            "rank 0, round 0, phase 0: does not fold all ranks at once in ascending order");
}

TEST(Checker, RejectsRanksThatWouldGetDifferentBits) {
  // One-shot steps with each rank's own operand first, under the name of an algorithm that promises no order.
  const Schedule own_first{one_shot::extent, [](const Shape& shape, int rank, Index at) {
                             Step s = one_shot::step(shape, rank, at);
                             s.from.first = rank;
                             return s;
                           }};
  EXPECT_EQ(check(on_every_rank(small(all_reduce, ring, 2)), own_first).reason, "");
  EXPECT_EQ(check(on_every_rank(small(all_reduce, ring, 3)), own_first).reason,
            "rank 1, at the end: its result is folded in another order than that of rank 0, "
            "so the bits may differ");
}

TEST(Checker, RejectsAFalseStable) {
  const auto make_stable = [](Step& s) { s.stable = true; };
  // The checker runs rank 1's fold before rank 0's. So rank 0 overwrites its input after it has been read,
  // but only by luck, and rank 1 does so before.
  const Shape shape = in_place(small(all_reduce, one_shot, 2));
  EXPECT_EQ(mutated(shape, 0, 0, make_stable),
            "rank 0, round 0, phase 1: overwrites what round 0, phase 0 marked stable, "
            "while a receiver may still read it");
  EXPECT_EQ(mutated(shape, 1, 0, make_stable),
            "rank 1, round 0, phase 1: overwrites what round 0, phase 0 marked stable, "
            "while a receiver may still read it");
  EXPECT_EQ(mutated(small(reduce, ring), 2, 0, make_stable),
            "rank 2, round 0, phase 0: is marked stable, but has no local copy");
}

}  // namespace
}  // namespace weft::schedule::proof
