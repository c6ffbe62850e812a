// Collectives with a configuration or a bias, other spellings, simulated groups, and what Weft does not
// drive.
#include <gtest/gtest.h>
#include <weft.h>

#include "api/undriven.h"
#include "api/window.h"

namespace weft::test {
namespace {

TEST(Variants, OfEachCollectiveGiveWhatThePlainOneDoes) {
  run({.ranks = 3}, [](Rank& me) {
    constexpr size_t kCount = 3000;
    const Array input(me, ascending(3 * kCount, 10'000 * me.rank));
    ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
    config.minCTAs = 2;
    const auto compare = [&](auto plain, auto configured, auto... middle) {
      std::vector<std::vector<int>> outputs;
      for (int way = 0; way < 3; ++way) {
        const Array output(me, std::vector<int>(3 * kCount));
        const auto call = [&](auto function, auto... last) {
          return function(input.data(), output.data(), kCount, ncclInt32, middle..., me.comm,
                          usual_stream(me), last...);
        };
        EXPECT_OK(finish(way == 0 ? call(plain) : call(configured, way == 1 ? &config : nullptr), me));
        outputs.push_back(output.read());
      }
      EXPECT_TRUE(outputs[0] == outputs[1] && outputs[0] == outputs[2]);
    };
    compare(ncclAlltoAll, ncclAlltoAllConfig);
    compare(ncclAllToAll, pncclAlltoAllConfig);
    compare(ncclGather, ncclGatherConfig, 1);
    compare(ncclScatter, ncclScatterConfig, 2);
    config.algSelection = "ring";
    compare(ncclAllReduce, ncclAllReduceConfig, ncclSum);
    compare(ncclReduce, ncclReduceConfig, ncclMax, 1);
    compare(ncclBroadcast, ncclBroadcastConfig, 2);
    compare(ncclAllGather, ncclAllGatherConfig);
    compare(ncclReduceScatter, ncclReduceScatterConfig, ncclSum);

    const std::array<size_t, 3> counts{1, 1, 1};
    const std::array<size_t, 3> offsets{2, 1, 0};
    const Array output(me, std::vector<int>(3));
    EXPECT_OK(finish(ncclAllToAllv(input.data(), counts.data(), offsets.data(), output.data(), counts.data(),
                                   offsets.data(), ncclInt32, me.comm, usual_stream(me)),
                     me));
    EXPECT_EQ(output.read(), (std::vector{20'002 - me.rank, 10'002 - me.rank, 2 - me.rank}));
  });
}

TEST(Variants, ABadConfigurationIsNamedAndTakesNoPlaceInTheOrder) {
  run({}, [](Rank& me) {
    const Array values(me, std::vector{1, 1});
    const auto gather = [&](const std::function<void(ncclCollConfig_t&)>& change) {
      struct {
        ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
        void* launch_completion_event = this;
      } newer;
      change(newer.config);
      return finish(ncclAllGatherConfig(values.data() + me.rank, values.data(), 1, ncclInt32, me.comm,
                                        usual_stream(me), &newer.config),
                    me);
    };
    if (me.rank == 0) {
      EXPECT_ERROR(gather([](auto& it) { it.size = 56; }), ncclInvalidArgument, "size", "56");
      EXPECT_ERROR(gather([](auto& it) { it.magic = 1; }), ncclInvalidArgument, "magic");
      EXPECT_ERROR(gather([](auto& it) { it.forceAlgSelection = 2; }), ncclInvalidArgument,
                   "forceAlgSelection 2");
      EXPECT_ERROR(gather([](auto& it) { it.CTAPolicy = -5; }), ncclInvalidArgument, "CTAPolicy -5");
      EXPECT_ERROR(gather([](auto& it) { it.size += 8, it.version = 23200; }), ncclInvalidUsage,
                   "launchCompletionEvent");
      for (const char* text : {"Rung", "^", "+", ",", "RING+PAT", "TREE", "SYMK_LL"}) {
        EXPECT_ERROR(gather([&](auto& it) { it.algSelection = text; }), ncclInvalidArgument, "algSelection")
            << text;
      }
    }
    EXPECT_OK(gather([](auto& it) { it.algSelection = "TREE", it.forceAlgSelection = 0; }));
    EXPECT_OK(gather([](auto& it) { it.algSelection = " ", it.minCTAs = 900, it.maxCTAs = -1; }));
  });
}

TEST(Variants, ABiasIsFoldedOnceIntoEachRanksOwnResult) {
  const auto body = [](Rank& me) {
    for (const size_t count : {1UL, 150'001UL}) {
      const Array input(me, std::vector(count, 6 * (me.rank + 1)), Memory::registered);
      const Array bias(me, ascending(count, me.rank), Memory::unaligned);
      for (const ncclRedOp_t op : {ncclSum, ncclMax, ncclAvg}) {
        const Array output(me, std::vector<int>(count), Memory::registered);
        ASSERT_OK(finish(ncclAllReduceWithBias(input.data(), output.data(), count, ncclInt32, op, me.comm,
                                               usual_stream(me), bias.data()),
                         me));
        std::vector<int> expected = bias.read();
        const int sum = 3 * me.size * (me.size + 1);
        for (int& value : expected)
          value =
              op == ncclMax ? std::max(value, 6 * me.size) : value + (op == ncclAvg ? sum / me.size : sum);
        EXPECT_TRUE(output.read() == expected) << count << " with " << op;
      }
    }
    const Array values(me, std::vector{1, 2, 3});
    const auto with = [&](const int* acc) {
      return ncclAllReduceWithBias(values.data(), values.data(), 2, ncclInt32, ncclSum, me.comm, nullptr,
                                   acc);
    };
    EXPECT_ERROR(with(nullptr), ncclInvalidArgument, "acc");
    EXPECT_ERROR(with(values.data() + 1), ncclInvalidArgument, "acc", "overlaps");
  };
  run({.ranks = 3}, body);
  run({.ranks = 1}, body);
}

TEST(Simulation, GivesTheModelsEstimateAndRunsNothing) {
  run({}, [](Rank& me) {
    const Array values(me, std::vector(100'000, 1));
    const auto reduce = [&](size_t count) {
      EXPECT_OK(ncclAllReduce(values.data(), values.data(), count, ncclInt32, ncclSum, me.comm, nullptr));
    };
    const auto estimate = [](const std::function<void()>& calls) {
      ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
      ncclGroupStart();
      calls();
      EXPECT_OK(ncclGroupSimulateEnd(&info));
      return info.estimatedTime;
    };
    if (me.rank == 0) {
      weftSchedule_t schedule = WEFT_SCHEDULE_INITIALIZER;
      ASSERT_OK(weftCommGetSchedule(me.comm, "AllReduce", 100'000, ncclInt32, &schedule));
      EXPECT_FLOAT_EQ(estimate([&] { reduce(100'000); }), schedule.microseconds);
      EXPECT_FLOAT_EQ(estimate([&] { reduce(100'000), reduce(0), reduce(100'000); }),
                      2 * schedule.microseconds);
      EXPECT_EQ(estimate([] {}), 0);
      const float small = estimate([&] { ncclSignal(1, 0, 0, 0, me.comm, nullptr); });
      EXPECT_GT(small, 0);
      EXPECT_GT(estimate([&] { ncclSend(values.data(), 100'000, ncclInt32, 1, me.comm, nullptr); }), small);
      EXPECT_EQ(values.read(), std::vector(100'000, 1));

      ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
      EXPECT_ERROR(ncclGroupSimulateEnd(&info), ncclInvalidUsage, "ncclGroupStart");
      ncclGroupStart();
      EXPECT_OK(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM));
      EXPECT_ERROR(ncclGroupSimulateEnd(&info), ncclInvalidUsage, "discarded");
      info.magic = NCCL_API_MAGIC;
      for (ncclSimInfo_t* bad : {&info, static_cast<ncclSimInfo_t*>(nullptr)}) {
        ncclGroupStart();
        reduce(1);
        EXPECT_ERROR(ncclGroupSimulateEnd(bad), ncclInvalidArgument, "simInfo");
      }
    }
    check(me);
  });
}

TEST(Dump, TellsOfTheRankAndItsCalls) {
  run({.device = Device::host}, [](Rank& me) {
    check(me);
    std::unordered_map<std::string, std::string> facts;
    ASSERT_OK(ncclCommDump(me.comm, facts));
    EXPECT_EQ(facts["rank"], std::to_string(me.rank));
    EXPECT_EQ(facts["nRanks"], "2");
    EXPECT_EQ(facts["collectivesCompleted"], "1");
    EXPECT_ERROR(ncclCommDump(nullptr, facts), ncclInvalidArgument, "comm");
  });
}

TEST(Undriven, FunctionsSaySo) {
  run_alone([] {
    EXPECT_ERROR(ncclDevCommCreate(nullptr, nullptr, nullptr), ncclInvalidUsage, "ncclDevCommCreate",
                 "device API");
    EXPECT_ERROR(pmscclUnloadAlgo(0), ncclInvalidUsage, "mscclUnloadAlgo", "MSCCL");
    EXPECT_EQ(ncclTeamLsa(nullptr).nRanks, 0);
    EXPECT_ERROR(ncclInvalidUsage, ncclInvalidUsage, "ncclTeamLsa");
  });
}

}  // namespace
}  // namespace weft::test
