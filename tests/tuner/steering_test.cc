// Steering by NCCL_ALGO, NCCL_PROTO and weftCommSetSchedule, and what weftCommGetSchedule says of it.
#include <gmock/gmock.h>

#include <set>

#include "support/process.h"
#include "support/results.h"
#include "tuner/script.h"

namespace weft::test {
namespace {

using testing::HasSubstr;

void steer(const Member& member, const char* parameter, const char* value) {
  EXPECT_OK(weftCommSetSchedule(member.comm, parameter, value));
}

TEST(Steering, RunsOrRefusesEveryPairOfCollectiveAndAlgorithm) {
  using enum Kind;
  const std::map<std::string, std::set<Kind>> refused{
      {"OneShot", {}},
      {"TwoShot", {broadcast, bcast, all_gather, reduce_scatter}},
      {"Ring", {}},
      {"Tree", {all_gather, reduce_scatter}},
      {"LogStep", {reduce, broadcast, bcast}},
      {"CollNetChain", {all_reduce, reduce, broadcast, bcast, all_gather, reduce_scatter}},
      {"NVLSTree", {all_reduce, reduce, broadcast, bcast, all_gather, reduce_scatter}}};
  for (const int ranks : {1, 3}) {
    run({.ranks = ranks}, [&](Rank& me) {
      for (const auto& [algorithm, kinds] : refused) {
        steer(me, "algorithm", algorithm.c_str());
        for (const Call& call : every_collective(me.size, 3001)) {
          if (me.size == 1 || !kinds.contains(call.kind)) {
            check(me, call);
          } else {
            EXPECT_ERROR(Operation(me, call).issue(), ncclInvalidUsage, "weftCommSetSchedule", "OneShot")
                << algorithm << call;
          }
        }
        EXPECT_OK(weftBarrier(me.comm, nullptr));
      }
    });
  }
}

TEST(Steering, GivesRightResultsWithAnyProtocolChannelsAndChunks) {
  for (const Route route : {Route::shared_memory, Route::mixed}) {
    run({.ranks = 3, .route = route}, [](Rank& me) {
      const std::array protocols{"LL", "LL128", "Simple"};
      const std::array channels{"1", "8", "3", "2"};
      const std::array<const char*, 5> chunks{"1024", nullptr, "13500", "67108864", "33000"};
      size_t turn = 0;
      for (const char* algorithms :
           {"OneShot", "TwoShot,LogStep;Broadcast:Tree", "Ring", "Tree;AllGather:PAT;ReduceScatter:PAT"}) {
        for (const char* protocol : protocols) {
          steer(me, "algorithm", algorithms);
          steer(me, "protocol", protocol);
          steer(me, "channels", channels[turn % channels.size()]);
          steer(me, "chunkBytes", chunks[turn++ % chunks.size()]);
          for (const Kind kind :
               {Kind::all_reduce, Kind::reduce, Kind::reduce_scatter, Kind::broadcast, Kind::all_gather}) {
            check(me, {.kind = kind,
                       .count = 12'007,
                       .type = ncclInt64,
                       .root = 1,
                       .in_place = turn % 2 == 0,
                       .memory = Memory::registered});
          }
        }
      }
    });
  }
}

// The root of a broadcast among 4 sends to 3 peers in one shot, to 2 in a tree, and to 1 in a ring.
size_t roots_connections(const Member& me) {
  return traffic_of(me, {.kind = Kind::broadcast, .root = 0}).bytes_by_connection.size();
}

TEST(Steering, ReachesTheVeryNextCallOfOneCommunicatorAndCanBeUndone) {
  run(watched({.ranks = 4, .settings = {{"NCCL_ALGO", "Tree"}}}), [](Rank& me) {
    const Member other = me.connect();
    std::vector<size_t> seen{roots_connections(me)};
    for (const char* value :
         std::array<const char*, 5>{"OneShot", "Broadcast:ring", nullptr, "AllReduce:Ring", "Ring"}) {
      steer(me, "Algorithm", value);
      seen.push_back(roots_connections(me));
    }
    seen.push_back(roots_connections(other));
    if (me.rank == 0) {
      EXPECT_EQ(seen, (std::vector<size_t>{2, 3, 1, 2, 2, 1, 2}));
    }
    EXPECT_OK(ncclCommDestroy(other.comm));
  });
}

TEST(Steering, SetsTheConnectionsAndTheSizeOfMessages) {
  run(watched({}), [](Rank& me) {
    const Call call{.count = 1 << 17};
    EXPECT_EQ(traffic_of(me, call).bytes_by_connection.size(), 1U);
    steer(me, "channels", "2;AllReduce:5");
    EXPECT_EQ(traffic_of(me, call).bytes_by_connection.size(), 5U);
    EXPECT_EQ(traffic_of(me, {.count = 10}).bytes_by_connection.size(), 1U);
    steer(me, "channels", "");
    steer(me, "chunkBytes", "20000");
    EXPECT_EQ(traffic_of(me, call).largest_payload, 19U << 10);
    steer(me, "protocol", "LL");
    EXPECT_EQ(traffic_of(me, call).largest_payload, 8U << 10);
  });
}

TEST(Steering, RefusesWhatItCannotReadAndKeepsWhatItHad) {
  run({}, [](Rank& me) {
    steer(me, "algorithm", "Tree");
    const auto set = [&](const char* parameter, const char* value) {
      return weftCommSetSchedule(me.comm, parameter, value);
    };
    EXPECT_ERROR(set("algorithm", "Ring;Reduce:Spiral"), ncclInvalidArgument, "Spiral", "OneShot", "LogStep",
                 "PAT");
    EXPECT_ERROR(set("algorithm", "AlltoAll:Ring"), ncclInvalidArgument, "AlltoAll:Ring", "AllGather");
    EXPECT_ERROR(set("algorithm", "^"), ncclInvalidArgument, "^", "OneShot");
    EXPECT_ERROR(set("protocol", "LL64"), ncclInvalidArgument, "LL64", "LL128", "Simple");
    for (const char* value : {"0", "9", "-1", "2x", "4294967297"})
      EXPECT_ERROR(set("channels", value), ncclInvalidArgument, value, "1 to 8");
    EXPECT_ERROR(set("chunkBytes", "100"), ncclInvalidArgument, "100", "1024");
    EXPECT_ERROR(set("colour", "red"), ncclInvalidArgument, "colour", "chunkBytes");
    EXPECT_ERROR(set(nullptr, "Ring"), ncclInvalidArgument, "parameter");
    EXPECT_ERROR(weftCommSetSchedule(nullptr, "algorithm", "Ring"), ncclInvalidArgument, "comm");
    EXPECT_EQ(cell_of(schedule_of(me)), "Tree/Simple");
    steer(me, "protocol", "^LL,LL128,Simple");
    EXPECT_ERROR(Operation(me, {}).issue(), ncclInvalidUsage, "no protocol", "AllReduce");
  });
}

TEST(Steering, ThatRefusesACallOnOneRankGivesNoOtherWrongData) {
  run({}, [](Rank& me) {
    const Call gather{.kind = Kind::all_gather};
    if (me.rank == 1) {
      steer(me, "algorithm", "Tree");
      EXPECT_ERROR(Operation(me, gather).issue(), ncclInvalidUsage, "no algorithm", "AllGather");
      steer(me, "algorithm", "");
    }
    EXPECT_ERROR(Operation(me, gather).issue(), ncclInvalidUsage, "disagree");
  });
}

TEST(Steering, MayRefuseAnyNumberOfCallsInARow) {
  run({}, [](Rank& me) {
    steer(me, "algorithm", "Tree");
    for (int i = 0; i < 100; ++i)
      EXPECT_ERROR(Operation(me, {.kind = Kind::all_gather}).issue(), ncclInvalidUsage, "no algorithm",
                   "AllGather");
    check(me);
  });
}

TEST(Steering, CannotLiftDeterminism) {
  run({.settings = {{"WEFT_DETERMINISTIC", "1"}}}, [](Rank& me) {
    steer(me, "algorithm", "Ring");
    EXPECT_ERROR(Operation(me, {}).issue(), ncclInvalidUsage, "WEFT_DETERMINISTIC=1", "OneShot, TwoShot");
    check(me, {.kind = Kind::all_gather});
  });
}

// Only a rank that lends its buffer has to wait for the reader.
TEST(Steering, KeepsABufferFromBeingLentUnderLl128) {
  run({}, [](Rank& me) {
    weftStream_t stream = nullptr;
    ASSERT_OK(weftStreamCreate(&stream));
    Operation broadcast(me, {.kind = Kind::broadcast, .count = 8 << 10, .memory = Memory::registered});
    const auto root_ends_first = [&](int64_t milliseconds) {
      if (me.rank != 0) me.meet();
      EXPECT_OK(broadcast.issue(stream));
      int ended = weftStreamSynchronize(stream, milliseconds) == ncclSuccess ? 1 : 0;
      if (me.rank == 0) me.meet();
      EXPECT_OK(weftStreamSynchronize(stream, -1));
      EXPECT_OK(ncclBcast(&ended, 1, ncclInt32, 0, me.comm, nullptr));
      return ended == 1;
    };
    check(me);
    for (int tries = 0; root_ends_first(50);) ASSERT_LT(++tries, 1000) << "Simple never lent the buffer";
    steer(me, "protocol", "LL128");
    EXPECT_TRUE(root_ends_first(60'000));
    EXPECT_OK(weftStreamDestroy(stream));
  });
}

TEST(NcclProto, ChoosesForEachCollective) {
  run({.settings = {{"NCCL_PROTO", "ll;AllGather:^Simple;Reduce:LL,Simple"}}}, [](Rank& me) {
    EXPECT_STREQ(schedule_of(me).protocol, "LL");
    EXPECT_STREQ(schedule_of(me, "AllGather").protocol, "LL128");
    EXPECT_STREQ(schedule_of(me, "Reduce").protocol, "Simple");
    check_every_collective(me, {20'011});
  });
}

TEST(NcclProto, IsReadAfterTheNetPluginsInit) {
  run(watched({.settings = {{"WATCHED_NET_SETS_PROTO", "LL128"}}}), [](Rank& me) {
    EXPECT_THAT(schedule_of(me).explanation, HasSubstr("protocol: LL128, by NCCL_PROTO"));
  });
}

TEST(NcclProto, ThatNamesNoProtocolFailsInit) {
  launch({.settings = {{"NCCL_PROTO", "Fancy"}}}, [](Rank& me) {
    EXPECT_ERROR(ncclCommInitRank(&me.comm, me.size, me.share_id(), me.rank), ncclInvalidUsage, "NCCL_PROTO",
                 "Fancy", "LL128");
  });
}

TEST(GetSchedule, SaysWhoDecided) {
  run(tuned({.ranks = 3, .settings = {{"NCCL_ALGO", "Reduce:Ring;Broadcast:Ring,Tree"}}}), [](Rank& me) {
    const weftSchedule_t own = schedule_of(me);
    EXPECT_EQ(own.decidedBy, weftDecidedByModel);
    EXPECT_GT(own.microseconds, 0);
    EXPECT_GT(schedule_of(me, "allreduce", 1 << 24).microseconds, own.microseconds);
    EXPECT_EQ(schedule_of(me, "Broadcast").decidedBy, weftDecidedBySetting);

    script.adjust = [](const FakeQuestion& question) { prefer(question, NCCL_ALGO_RING, NCCL_PROTO_LL); };
    EXPECT_EQ(schedule_of(me).decidedBy, weftDecidedByTuner);
    EXPECT_EQ(schedule_of(me, "Broadcast").decidedBy, weftDecidedByTuner);
    const weftSchedule_t reduce = schedule_of(me, "Reduce");
    EXPECT_EQ(reduce.decidedBy, weftDecidedBySetting);
    for (const char* line :
         {"Reduce of 400 bytes among 3 ranks\n", "algorithm: Ring, by NCCL_ALGO\n",
          "protocol: LL, by tuner Fake\n", "channels: 1, by the cost model\n", " us (tuner: 0), LL128 ",
          "Tree: NCCL_ALGO rules it out\n", "LogStep: it cannot run Reduce among 3 ranks\n"}) {
      EXPECT_THAT(reduce.explanation, HasSubstr(line));
    }
    EXPECT_THAT(schedule_of(me, "AllReduce", 100, ncclBfloat16).explanation,
                HasSubstr("Ring: it would round"));

    steer(me, "algorithm", "Tree");
    EXPECT_EQ(schedule_of(me).decidedBy, weftDecidedByApi);
    EXPECT_STREQ(schedule_of(me, "Reduce").algorithm, "Tree");
    for (const char* collective : {"AlltoAll", "AlltoAllv", "Gather", "Scatter", "Send", "Recv"}) {
      EXPECT_EQ(cell_of(schedule_of(me, collective)), "OneShot/Simple");
    }
    EXPECT_EQ(schedule_of(me, "Barrier", 0).decidedBy, weftDecidedByModel);
  });
}

TEST(GetSchedule, RefusesBadArgumentsAndWritesOnlyWhatItKnows) {
  run({}, [](Rank& me) {
    struct {
      weftSchedule_t known = WEFT_SCHEDULE_INITIALIZER;
      int later = 7;
    } result;
    const auto get = [&](const char* collective, size_t count) {
      return weftCommGetSchedule(me.comm, collective, count, ncclFloat32, &result.known);
    };
    result.known.size = sizeof result;
    EXPECT_OK(get("AllGather", 1));
    EXPECT_EQ(result.later, 7);
    EXPECT_ERROR(get("Shuffle", 1), ncclInvalidArgument, "Shuffle", "ReduceScatter");
    EXPECT_ERROR(get(nullptr, 1), ncclInvalidArgument, "collective");
    EXPECT_ERROR(get("AllGather", 0), ncclInvalidArgument, "count 0");
    EXPECT_ERROR(get("AllGather", SIZE_MAX / 8), ncclInvalidArgument, "count");
    EXPECT_ERROR(weftCommGetSchedule(me.comm, "Reduce", 1, ncclFloat32, nullptr), ncclInvalidArgument,
                 "result");
    steer(me, "algorithm", "Tree");
    EXPECT_ERROR(get("AllGather", 1), ncclInvalidUsage, "AllGather");
    result.known.size = 0;
    EXPECT_ERROR(get("Reduce", 1), ncclInvalidArgument, "WEFT_SCHEDULE_INITIALIZER");
  });
}

}  // namespace
}  // namespace weft::test
