// Counting, waiting and failing.
#include <gtest/gtest.h>

#include <atomic>
#include <bit>
#include <thread>

#include "gpu/kernel/rig.h"

namespace weft::gpu::test {
namespace {

using schedule::Collective;

// A sum of two elements, which takes the short path unless it is timed.
Work small_sum(Rig& rig, int rank, bool is_short, int32_t value = 1) {
  Work work = rig.work(rank, {.count = 2});
  const int32_t input[] = {value, rank};
  work.input = work.output = rig.make<std::byte>(sizeof input);
  work.shape.in_place = true;
  rig.copy(work.output, input, sizeof input);
  if (!is_short) work.stamps = rig.make<Stamps>(1, Memory::pinned);
  return work;
}

int32_t first_element(Rig& rig, const Work& work) {
  int32_t element = 0;
  rig.copy(&element, work.output, sizeof element);
  return element;
}

Work transfer(Rig& rig, int rank, size_t bytes, uint8_t region = 0) {
  Work work = rig.work(
      rank,
      {.collective = rank == 0 ? Collective::send : Collective::recv, .root = 1 - rank, .count = bytes});
  work.input = work.output = rig.make<std::byte>(bytes);
  work.input_region = region;
  return work;
}

void expect_fault(Rig& rig, int rank, Fault fault) {
  rig.wait();
  EXPECT_EQ(rig.status(rank).fault, fault);
}

class EitherPath : public testing::TestWithParam<bool> {
 protected:
  static Work sum(Rig& rig, int rank, int32_t value = 1) { return small_sum(rig, rank, GetParam(), value); }
};

TEST_P(EitherPath, AReplayedLaunchCountsOn) {
  Rig rig({});
  const std::vector<Strand> strands{{sum(rig, 0)}, {small_sum(rig, 1, true)}};
  for (int i = 0; i < 10; ++i) rig.launch(strands);
  expect_fault(rig, 0, Fault::none);
  EXPECT_EQ(first_element(rig, strands[0][0]), 1 << 10);
  EXPECT_EQ(rig.status(0).collectives.begun, 10U);
  EXPECT_EQ(rig.status(0).collectives.completed, 10U);
  EXPECT_EQ(rig.await(1, 0, 9).call.sequence, 9U);
}

// The general path takes over a short call long before the timeout.
TEST_P(EitherPath, TimesOutWithoutSendingTwice) {
  Rig rig({.timeout_seconds = 0.02});
  rig.launch({{sum(rig, 0)}});
  expect_fault(rig, 0, Fault::timeout);
  EXPECT_EQ(rig.status(0).peer, 1);
  EXPECT_EQ(rig.status(0).ours.sequence, 0U);
  EXPECT_EQ(rig.status(0).collectives.begun, 1U);
  EXPECT_EQ(rig.status(0).collectives.completed, 0U);
  EXPECT_EQ(rig.mailbox(1, 0).cells[1].header[0], 0U);
}

TEST_P(EitherPath, TellsAHostThreadWhichMessageItAwaits) {
  Rig rig({.slots_only = true});
  const Work early = sum(rig, 0, 3);
  const Work late = sum(rig, 1, 4);
  rig.launch({{early}});
  while (std::atomic_ref(rig.mailbox(1, 0).awaited) != 1) std::this_thread::yield();
  rig.launch({{late}}, 1);
  expect_fault(rig, 0, Fault::none);
  EXPECT_EQ(first_element(rig, early), 7);
}

TEST_P(EitherPath, WaitsForALatePeer) {
  Rig rig({});
  const Work early = sum(rig, 0, 3);
  const Work late = sum(rig, 1, 4);
  rig.launch({{early}});
  rig.await(1, 0, 0);
  std::this_thread::sleep_for(std::chrono::milliseconds(30));  // Nothing fails if that is too short.
  rig.launch({{late}}, 1);
  expect_fault(rig, 0, Fault::none);
  EXPECT_EQ(first_element(rig, early), 7);
  EXPECT_EQ(rig.status(0).collectives.completed, 1U);
}

TEST_P(EitherPath, FindsAnotherCall) {
  const std::function<void(Rig&, Work&)> changes[] = {
      [](Rig&, Work& work) { work.arguments = 4; }, [](Rig&, Work& work) { work.bytes = 4; },
      [](Rig&, Work& work) { work.shape.count = 1; },
      [](Rig& rig, Work&) { rig.run({{rig.work(1, {.count = 0})}}); }};
  for (const auto& change : changes) {
    Rig rig({});
    const Work ours = sum(rig, 0, 5);
    Work theirs = sum(rig, 1);
    change(rig, theirs);
    rig.launch({{ours}, {theirs}});
    expect_fault(rig, 0, Fault::mismatch);
    const CallId sent = rig.await(0, 1, 0).call;
    const Status& status = rig.status(0);
    EXPECT_EQ(status.peer, 1);
    EXPECT_EQ(status.ours.bytes, 8U);
    EXPECT_EQ(std::tie(status.theirs.sequence, status.theirs.arguments, status.theirs.bytes),
              std::tie(sent.sequence, sent.arguments, sent.bytes));
    EXPECT_EQ(first_element(rig, ours), 5);
  }
}

TEST_P(EitherPath, OverlooksArgumentsThatNeedNotAgree) {
  Rig rig({});
  std::vector<Strand> strands{{sum(rig, 0)}, {sum(rig, 1)}};
  strands[0][0].significant = strands[1][0].significant = ~4U;
  strands[1][0].arguments = 4;
  rig.run(strands);
  EXPECT_EQ(first_element(rig, strands[0][0]), 2);
}

TEST_P(EitherPath, AbortEndsAWaitForAMessageAndAllLaterWork) {
  Rig rig({});
  rig.launch({{sum(rig, 0)}});
  rig.await(1, 0, 0);
  rig.abort(0);
  expect_fault(rig, 0, Fault::aborted);
  rig.launch({{sum(rig, 0)}});
  rig.wait();
  EXPECT_EQ(rig.status(0).collectives.begun, 1U);
}

TEST_P(EitherPath, AbortEndsAWaitForLines) {
  Rig rig({});
  const Header header{.call = {.bytes = 8}, .bytes = 8, .carriage = Carriage::flagged};
  const auto words = std::bit_cast<std::array<uint32_t, kHeaderLines>>(header);
  for (size_t i = 0; i < kHeaderLines; ++i)
    rig.mailbox(0, 1).cells[0].header[i] = make_line(words[i], flag_of(0));
  rig.launch({{sum(rig, 0)}});
  rig.await(1, 0, 0);
  rig.abort(0);
  expect_fault(rig, 0, Fault::aborted);
  EXPECT_EQ(rig.status(0).collectives.completed, 0U);
  EXPECT_EQ(rig.mailbox(1, 0).consumed, 0U);
}

TEST_P(EitherPath, CountsPast32Bits) {
  Rig rig({.first_message = (uint64_t{1} << 32) - 2 * kDepth, .first_call = ~0U - 2});
  const std::vector<Strand> strands{{sum(rig, 0)}, {sum(rig, 1)}};
  for (int i = 0; i < 4 * kDepth; ++i) rig.launch(strands);
  expect_fault(rig, 0, Fault::none);
  EXPECT_EQ(first_element(rig, strands[1][0]), 1 << 4 * kDepth);
  EXPECT_EQ(rig.status(0).collectives.completed, 4U * kDepth - 3);
}

// Or else a line that was last used 2^32 messages ago would pass for a new one.
TEST_P(EitherPath, RenewsTheFlagsOfIdleLines) {
  constexpr uint64_t kFirst = uint64_t{1} << 31;
  Rig rig({.first_message = kFirst});
  const std::vector<Strand> strands{{sum(rig, 0)}, {sum(rig, 1)}};
  for (int i = 0; i < kDepth; ++i) rig.run(strands);
  EXPECT_EQ(first_element(rig, strands[0][0]), 1 << kDepth);
  for (int i = 0; i < kDepth; ++i) {
    EXPECT_TRUE(std::ranges::all_of(rig.mailbox(1, 0).cells[i].payload,
                                    [&](Line line) { return flag_in(line) == flag_of(kFirst + i); }));
  }
}

INSTANTIATE_TEST_SUITE_P(On, EitherPath, testing::Bool(),
                         [](const auto& test) { return test.param ? "Short" : "General"; });

TEST(Waits, AbortEndsAWaitForRoomOnEveryChannel) {
  Rig rig({.channels = 3});
  rig.launch({{transfer(rig, 0, 100'000)}});
  rig.await(1, 0, kDepth - 1, 1);
  rig.abort(0);
  expect_fault(rig, 0, Fault::aborted);
  EXPECT_EQ(flag_in(rig.mailbox(1, 0, 1).cells[0].header[0]), flag_of(0));
}

TEST(Waits, AbortEndsAWaitForALoanAndItsReaderFindsOut) {
  Rig rig({.slot_bytes = 16 << 10});
  rig.launch({{transfer(rig, 0, 10'000, Rig::kRegion)}});
  EXPECT_EQ(rig.await(1, 0, 0, 1).carriage, Carriage::loan);
  rig.abort(0);
  expect_fault(rig, 0, Fault::aborted);
  EXPECT_EQ(rig.status(0).sends[1].completed, 0U);
  rig.launch({{transfer(rig, 1, 10'000)}});
  expect_fault(rig, 1, Fault::abandoned);
  EXPECT_EQ(rig.status(1).peer, 0);
}

TEST(Waits, ARegionThatThePeerHasNotAcceptedIsCopied) {
  Rig rig({.slot_bytes = 16 << 10});
  rig.run({{transfer(rig, 0, 10'000, Rig::kRegion + 1)}});
  EXPECT_EQ(rig.await(1, 0, 0, 1).carriage, Carriage::slot);
}

TEST(Waits, AFaultLeavesOtherRanksInTheBlockAlone) {
  Rig rig({.ranks = 3});
  rig.abort(2);
  rig.launch({{small_sum(rig, 2, true)}, {transfer(rig, 0, 50'000)}, {transfer(rig, 1, 50'000)}}, 0, 1);
  expect_fault(rig, 2, Fault::aborted);
  EXPECT_EQ(rig.status(1).receives[0].completed, 1U);
}

TEST(Timing, EveryChannelGivesItsTimes) {
  Rig rig({.channels = 2});
  Work send = transfer(rig, 0, 1000);
  send.stamps = rig.make<Stamps>(2, Memory::pinned);
  rig.run({{send}});
  for (const int channel : {0, 1}) {
    EXPECT_NE(send.stamps[channel].begin, 0U);
    EXPECT_GE(send.stamps[channel].end, send.stamps[channel].begin);
  }
}

}  // namespace
}  // namespace weft::gpu::test
