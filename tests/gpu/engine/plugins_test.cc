// Steering, tuners and profilers on GPUs.
#include <weft/abi/profiler.h>

#include <span>

#include "gpu/engine/emulated.h"
#include "profiler/fake_profiler.h"
#include "tuner/script.h"

namespace weft::test {
namespace {

constexpr Setting kTuner{"NCCL_TUNER_PLUGIN", FAKES "/libnccl-tuner-v6.so"};
constexpr Setting kProfiler{"NCCL_PROFILER_PLUGIN", FAKE_PROFILER};

std::vector<const Note*> notes(Action action, int type) {
  const auto& all = *static_cast<Notes*>(dlsym(dlopen(FAKE_PROFILER, RTLD_NOW), "fake_notes"));
  std::vector<const Note*> found;
  for (const Note& note : std::span(all.notes, all.count)) {
    if (note.action == action && (action == kStop ? note.event : &note)->type == type) found.push_back(&note);
  }
  return found;
}

TEST(Model, FlagsSmallCallsAndSpreadsLargeOnesOverTheBlocksThatFit) {
  const auto expect_blocks = [](const std::vector<int>& devices, int resident, const char* limit,
                                int blocks) {
    const auto body = [&] {
      const LocalRanks ranks(devices);
      const weftSchedule_t small = schedule_of(ranks[0], "AllReduce", 2);
      EXPECT_EQ(cell_of(small), "OneShot/LL");
      EXPECT_EQ(small.channels, 1);
      const weftSchedule_t large = schedule_of(ranks[0], "AllReduce", 64 << 20);
      EXPECT_STREQ(large.protocol, "Simple");
      EXPECT_EQ(large.channels, blocks);
    };
    run_in_one_process(body, {.resident_blocks = resident}, {{"NCCL_MAX_CTAS", limit}});
  };
  expect_blocks({0, 1}, 16, "64", 7);
  expect_blocks({0, 0, 0, 1}, 16, "64", 4);
  expect_blocks({0, 1}, 256, "64", 64);
  expect_blocks({0, 1}, 256, "20", 20);
}

TEST(Steering, TakesMoreChannelsThanOnTheHostAndRanksMustAgreeOnThem) {
  run(emulated({.settings = {{"NCCL_BUFFSIZE", "16K"}}}, {.resident_blocks = 24}), [](Rank& me) {
    EXPECT_ERROR(weftCommSetSchedule(me.comm, "channels", "65"), ncclInvalidArgument, "64");
    EXPECT_OK(weftCommSetSchedule(me.comm, "channels", "64"));
    EXPECT_EQ(schedule_of(me).channels, 10);
    check(me, {.count = 20'001});
    me.meet();
    EXPECT_OK(weftCommSetSchedule(me.comm, "channels", me.rank == 0 ? "9" : "1"));
    EXPECT_ERROR(Operation(me, {}).issue(), ncclInvalidUsage, "the channels", "channels 9");
  });
}

TEST(Tuner, ChoosesTheScheduleThatTheKernelRuns) {
  launch(emulated({.ranks = 3, .settings = {kTuner, kProfiler}}), [](Rank& me) {
    script.adjust = [](const FakeQuestion& question) {
      prefer(question, NCCL_ALGO_RING, NCCL_PROTO_LL);
      *question.channels = 5;
    };
    me.comm = me.connect().comm;
    EXPECT_EQ(cell_of(schedule_of(me)), "Ring/LL");
    check(me, {.count = 30'001});
    me.destroy();
    EXPECT_STREQ(notes(kStart, ncclProfileColl).at(0)->algorithm, "RING");
    EXPECT_EQ(notes(kState, ncclProfilerKernelChStop).size(), 5U);
  });
}

TEST(Tuner, ThatFailsOnAllRanksCostsOnlyThoseCallsAndOnOneIsCaught) {
  run(emulated({.settings = {kTuner}}), [](Rank& me) {
    const auto fail_a_call = [&] {
      script.adjust_result = ncclSystemError;
      EXPECT_ERROR(Operation(me, {}).issue(), ncclSystemError, "getCollInfo");
      script.adjust_result = ncclSuccess;
    };
    for (int i = 0; i < 40; ++i) fail_a_call();
    check(me);
    me.meet();
    if (me.rank == 1) fail_a_call();
    EXPECT_ERROR(Operation(me, {}).issue(), ncclInvalidUsage, "disagree");
  });
}

TEST(Profiler, GetsEachChannelWithTheTimesOfTheDevice) {
  run(emulated({.settings = {kProfiler}}), [](Rank& me) {
    const Stream stream;
    Operation first(me, {.count = 1});
    Operation second(me, {.count = 100'000});
    const size_t channels = 1 + schedule_of(me, "AllReduce", 100'000).channels;
    EXPECT_OK(first.issue(stream.get()));
    EXPECT_OK(second.issue(stream.get()));
    me.destroy();

    const auto calls = notes(kStart, ncclProfileColl);
    EXPECT_EQ(notes(kStart, ncclProfileKernelLaunch).size(), 2U);
    const auto ends = notes(kState, ncclProfilerKernelChStop);
    ASSERT_EQ(ends.size(), channels);
    EXPECT_GT(channels, 2U);
    EXPECT_EQ(notes(kStop, ncclProfileKernelCh).size(), channels);
    const auto of_first = std::find_if(ends.begin(), ends.end(),
                                       [&](const Note* end) { return end->event->parent == calls.at(0); });
    ASSERT_NE(of_first, ends.end());
    for (const Note* end : ends) {
      EXPECT_LE(end->event->number, end->number);
      if (end == *of_first) continue;
      EXPECT_EQ(end->event->parent, calls.at(1));
      EXPECT_GE(end->event->number, (*of_first)->number);
    }
  });
}

TEST(Profiler, HearsAFailedChannelStopWithoutCompleting) {
  run(emulated({.settings = {kProfiler, {"NCCL_MAX_CTAS", "1"}}}), [](Rank& me) {
    const Call call =
        me.rank == 0 ? Call{.kind = Kind::send, .count = kBulk, .root = 1} : Call{.kind = Kind::recv};
    EXPECT_ERROR(Operation(me, call).issue(), ncclInvalidUsage, "count");
    me.abort();
    EXPECT_EQ(notes(kStart, ncclProfileKernelCh).size(), 1U);
    EXPECT_EQ(notes(kStop, ncclProfileKernelCh).size(), 1U);
    EXPECT_EQ(notes(kState, ncclProfilerKernelChStop).size(), 0U);
  });
}

}  // namespace
}  // namespace weft::test
