// What the comparison of calls says, what it lets pass, and how often it is made.
#include <gmock/gmock.h>
#include <weft.h>

#include <thread>

#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

constexpr std::array kCheckedRoutes{Route::shared_memory, Route::sockets};

ncclResult_t try_call(const Member& member, const Call& call = {}) { return Operation(member, call).issue(); }

void join_as(Rank& me, const char* name) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.commName = name;
  ASSERT_OK(ncclCommInitRankConfig(&me.comm, me.size, me.share_id(), me.rank, &config));
}

void part(Rank& me) {
  me.meet();
  me.abort();
}

// The call's own error, or else the one that comes after it has returned.
ncclResult_t outcome_of(const Member& member, const Call& call) {
  ncclResult_t result = try_call(member, call);
  eventually([&] { return result != ncclSuccess || (result = state_of(member.comm)) != ncclSuccess; });
  return result;
}

std::string warnings_of(const std::function<void()>& body) {
  testing::internal::CaptureStderr();
  body();
  return testing::internal::GetCapturedStderr();
}

auto one_line_with(const auto&... words) {
  return testing::AllOf(testing::MatchesRegex("[^\n]*\n"), testing::HasSubstr(words)...);
}

TEST(CallCheck, GivesTheCommunicatorTheNumberTheFieldAndBothCalls) {
  for (const Route route : kCheckedRoutes) {
    launch({.route = route}, [](Rank& me) {
      join_as(me, "tensor");
      for (int i = 0; i < 3; ++i) check(me);
      EXPECT_ERROR(try_call(me, {.kind = me.rank == 0 ? Kind::all_reduce : Kind::all_gather}),
                   ncclInvalidUsage, "communicator 'tensor' disagree on the collective",
                   "call 3 of rank 0 is AllReduce(count 100, ncclFloat32, ncclSum)",
                   "call 3 of rank 1 is AllGather(count 100, ncclFloat32)");
      part(me);
    });
  }
}

TEST(CallCheck, GivesBothSchedules) {
  const std::array<std::array<const char*, 3>, 2> choices{
      {{"algorithm", "Ring", "Tree"}, {"protocol", "LL128", "Simple"}}};
  launch({}, [&](Rank& me) {
    for (const auto& [parameter, first, second] : choices) {
      join_as(me, "tensor");
      ASSERT_OK(weftCommSetSchedule(me.comm, parameter, me.rank == 0 ? first : second));
      EXPECT_ERROR(try_call(me), ncclInvalidUsage, "'tensor'", parameter, "call 0", "AllReduce(count 100",
                   "rank 0", "rank 1", first, second);
      part(me);
    }
  });
}

TEST(CallCheck, ReachesASenderThatHasReturned) {
  for (const Route route : kCheckedRoutes) {
    run({.route = route}, [](Rank& me) {
      const Call call = me.rank == 0 ? Call{.kind = Kind::send, .count = 9, .root = 1}
                                     : Call{.kind = Kind::recv, .count = 8};
      EXPECT_ERROR(outcome_of(me, call), ncclInvalidUsage, "count", "call 0 of rank 0 is Send(count 9",
                   "call 0 of rank 1 is Recv(count 8");
      EXPECT_ERROR(try_call(me), ncclInvalidUsage, "Send(count 9");
      part(me);
    });
  }
}

// The next call finds a message that is not its own, which does not say what was wrong.
TEST(CallCheck, NamesTheFirstCallThatDifferedAndNotItsEcho) {
  run({}, [](Rank& me) {
    check(me);
    ncclResult_t result = try_call(me, {.kind = Kind::broadcast, .root = me.rank});
    if (result == ncclSuccess) result = try_call(me);
    EXPECT_ERROR(result, ncclInvalidUsage, "on root", "call 1 of rank 0", "call 1 of rank 1");
    part(me);
  });
}

TEST(CallCheck, OnlyWarnsOfDifferentNames) {
  launch({.ranks = 3}, [](Rank& me) {
    const std::string warnings = warnings_of([&] { join_as(me, me.rank == 2 ? "da\nta" : "tensor"); });
    if (me.rank == 0) {
      EXPECT_THAT(warnings, one_line_with("commName", R"(rank 0 gave "tensor" and rank 2 gave "da\nta")"));
    } else {
      EXPECT_EQ(warnings, "");
    }
    check(me);
    me.destroy();
    EXPECT_EQ(warnings_of([&] { join_as(me, "tensor"); }), "");
    me.destroy();
  });
}

TEST(CallCheck, OnlyWarnsOnceOfTypesThatNothingReduces) {
  for (const Route route : kCheckedRoutes) {
    launch({.route = route}, [](Rank& me) {
      for (const bool is_transfer : {false, true}) {
        me.comm = me.connect().comm;
        const Array<int> values(me, {7 - me.rank, 8 - me.rank});
        const std::string warnings = warnings_of([&] {
          void* stream = usual_stream(me);
          for (int i = 0; i < 3; ++i) {
            const size_t count = me.rank == 0 ? 2 : 8;
            const ncclDataType_t type = me.rank == 0 ? ncclInt32 : ncclUint8;
            EXPECT_OK(finish(!is_transfer   ? ncclBcast(values.data(), count, type, 0, me.comm, stream)
                             : me.rank == 0 ? ncclSend(values.data(), count, type, 1, me.comm, stream)
                                            : ncclRecv(values.data(), count, type, 0, me.comm, stream),
                             me));
          }
          check(me);
          me.destroy();
        });
        EXPECT_THAT(values.read(), testing::ElementsAre(7, 8));
        if (me.rank == 0) continue;
        EXPECT_THAT(warnings, one_line_with("datatype", "count 2, ncclInt32", "count 8, ncclUint8"));
      }
    });
  }
}

TEST(CallCheck, FirstComparesEachShapeOnce) {
  run({.settings = {{"WEFT_CHECK", "first"}}}, [](Rank& me) {
    check(me, {.op = ncclMin});
    check(me, {.op = ncclMax});
    EXPECT_OK(try_call(me, {.op = me.rank == 0 ? ncclMin : ncclMax}));
    check(me, {.count = 5});
    EXPECT_ERROR(outcome_of(me, {.op = me.rank == 0 ? ncclMin : ncclSum}), ncclInvalidUsage, "op", "call 4");
    part(me);
  });
}

TEST(CallCheck, OffComparesNothingButTheStrictestRankDecides) {
  run({.settings = {{"WEFT_CHECK", "off"}}}, [](Rank& me) {
    EXPECT_OK(try_call(me, {.op = me.rank == 0 ? ncclMin : ncclMax}));
    check(me);
    me.meet();
    if (me.rank == 0) me.destroy();  // Its goodbye holds its calls.
    me.meet();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    EXPECT_TRUE(me.rank == 0 || state_of(me.comm) == ncclSuccess);
  });
  run({.ranks = 3, .prepare = [](int rank) { setenv("WEFT_CHECK", rank == 1 ? "always" : "off", 1); }},
      [](Rank& me) {
        EXPECT_ERROR(try_call(me, {.op = me.rank == 0 ? ncclMin : ncclMax}), ncclInvalidUsage, "op");
        part(me);
      });
}

TEST(CallCheck, OffStillKeepsMessagesOfAnotherSizeOut) {
  for (const Route route : kCheckedRoutes) {
    launch({.route = route, .settings = {{"WEFT_CHECK", "off"}}}, [](Rank& me) {
      for (const auto& counts : {std::array<size_t, 2>{3, 100}, {100, 3}, {5000, 90'000}, {90'000, 5000}}) {
        me.comm = me.connect().comm;
        {
          const Buffer buffer(me, Memory::registered, counts[me.rank]);
          const ncclResult_t result =
              finish(ncclBcast(buffer.data(), counts[me.rank], ncclChar, 0, me.comm, usual_stream(me)), me);
          if (me.rank == 1) {
            EXPECT_ERROR(result, ncclInvalidUsage, "count");
          }
          EXPECT_TRUE(buffer.guards_intact());
          me.meet();
        }
        part(me);
      }
    });
  }
}

}  // namespace
}  // namespace weft::test
