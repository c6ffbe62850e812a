// Tuner plugins: their life cycle, the effect of their answers, and answers that cannot be followed.
#include <gmock/gmock.h>
#include <pthread.h>

#include <cmath>
#include <cstring>
#include <thread>

#include "support/process.h"
#include "support/results.h"
#include "tuner/script.h"

namespace weft::test {
namespace {

using testing::HasSubstr;

ncclResult_t join(Rank& me) { return ncclCommInitRank(&me.comm, me.size, me.share_id(), me.rank); }

ncclResult_t join_without_blocking(Rank& me) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return ncclCommInitRankConfig(&me.comm, me.size, me.share_id(), me.rank, &config);
}

void expect_question(int version, const FakeQuestion& question) {
  EXPECT_EQ(question.context, &script);
  EXPECT_EQ(question.pipelined, 1);
  EXPECT_EQ(question.registered, 0);
  EXPECT_EQ(*question.channels, 0);
  const bool has_two_shot = question.function == ncclFuncAllReduce || question.function == ncclFuncReduce;
  if (version == 2) {
    EXPECT_EQ((std::array{question.has_collnet, question.has_nvls, *question.algorithm, *question.protocol}),
              (std::array{1, 1, -1, -1}));
    return;
  }
  EXPECT_EQ(std::pair(question.algorithms, question.protocols), std::pair(7, 3));
  for (int protocol = 0; protocol < NCCL_NUM_PROTOCOLS; ++protocol) {
    EXPECT_GT(question.costs[NCCL_ALGO_RING][protocol], 0);
    EXPECT_EQ(question.costs[NCCL_ALGO_NVLS][protocol] > 0, has_two_shot);
    EXPECT_EQ(question.costs[NCCL_ALGO_COLLNET_CHAIN][protocol], -1);
    EXPECT_GT(question.costs[NCCL_ALGO_NVLS_TREE][protocol], 0);
  }
}

TEST(Tuner, SeesRegBuffOnlyForWindows) {
  run(tuned({}), [](Rank& me) {
    std::vector<int> seen;
    script.adjust = [&](const FakeQuestion& question) { seen.push_back(question.registered); };
    const Array values(me, std::vector<int>(8), Memory::registered);
    const auto reduce = [&](size_t first) {
      EXPECT_OK(ncclAllReduce(values.data(), values.data() + first, 2, ncclInt32, ncclSum, me.comm, nullptr));
    };
    reduce(2);
    ncclWindow_t window = nullptr;
    ASSERT_OK(
        ncclCommWindowRegister(me.comm, values.data(), 4 * sizeof(int), &window, NCCL_WIN_COLL_SYMMETRIC));
    reduce(2);
    reduce(3);
    EXPECT_OK(ncclReduce(values.data(), me.rank == 0 ? values.data() : nullptr, 2, ncclInt32, ncclSum, 0,
                         me.comm, nullptr));
    EXPECT_OK(ncclCommWindowDeregister(me.comm, window));
    reduce(2);
    EXPECT_EQ(seen, (std::vector{0, 1, 0, 1, 0}));
  });
}

TEST(Tuner, ChoosesWithinOneCallsSelection) {
  run(tuned({.ranks = 3}), [](Rank& me) {
    std::pair<int, int> chosen;
    script.adjust = [](const FakeQuestion& question) {
      if (question.costs[NCCL_ALGO_RING][NCCL_PROTO_LL128] >= 0)
        prefer(question, NCCL_ALGO_RING, NCCL_PROTO_LL128);
    };
    script.resize = [&](const FakeChoice& choice) { chosen = {choice.algorithm, choice.protocol}; };
    const auto cell_for = [&](const char* selection) {
      ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
      config.algSelection = selection;
      int value = 1;
      EXPECT_OK(ncclAllReduceConfig(&value, &value, 1, ncclInt32, ncclSum, me.comm, nullptr, &config));
      EXPECT_EQ(value, 3);
      return chosen;
    };
    EXPECT_EQ(cell_for("tree_simple"), std::pair(NCCL_ALGO_TREE, NCCL_PROTO_SIMPLE));
    EXPECT_EQ(cell_for(nullptr), std::pair(NCCL_ALGO_RING, NCCL_PROTO_LL128));
    EXPECT_EQ(cell_for("RING + ^RING_LL"), std::pair(NCCL_ALGO_RING, NCCL_PROTO_SIMPLE));
    EXPECT_EQ(cell_for("SYMK,LogStep_LL+^PAT_LL128"), std::pair(NCCL_ALGO_PAT, NCCL_PROTO_LL));
    ASSERT_OK(weftCommSetSchedule(me.comm, "algorithm", "Ring"));
    EXPECT_EQ(cell_for("TREE"), std::pair(NCCL_ALGO_RING, NCCL_PROTO_LL128));
  });
}

TEST(Tuner, OfEachVersionSteersTwoCommunicatorsInTurn) {
  for (int version = 2; version <= 7; ++version) {
    const std::string name = "v" + std::to_string(version);
    launch(tuned({.ranks = 3, .route = Route::mixed}, name.c_str()), [&](Rank& me) {
      uint64_t id = 0;
      std::vector<std::pair<int, size_t>> asked;
      script.init = [&](const FakeInit& init) {
        *init.context = &script;
        EXPECT_EQ(std::pair(init.ranks, init.machines), std::pair(3UL, 2UL));
        std::array<char, 16> thread{};
        pthread_getname_np(pthread_self(), thread.data(), thread.size());
        EXPECT_STRNE(thread.data(), "weft-control");
        if (version < 5) return;
        EXPECT_NE(std::exchange(id, init.id), init.id);
        const auto [domains, fewest, most] = *init.domains;
        EXPECT_EQ((std::array{domains, fewest, most}), (std::array{2, 1, 2}));
      };
      script.adjust = [&](const FakeQuestion& question) {
        expect_question(version, question);
        asked.emplace_back(question.function, question.bytes);
        prefer(question, NCCL_ALGO_RING, NCCL_PROTO_LL128);
        *question.channels = 2;
      };
      script.resize = [](const FakeChoice& choice) {
        EXPECT_EQ((std::array{choice.algorithm, choice.protocol, choice.channels}),
                  (std::array{NCCL_ALGO_RING, NCCL_PROTO_LL128, 2}));
        *choice.chunk_bytes /= 8;
      };
      script.finalize = [](void* context) { EXPECT_EQ(context, &script); };
      for (const int round : {1, 2}) {
        ASSERT_OK(join(me));
        asked.clear();
        for (const Kind kind : kCollectives) check(me, {.kind = kind, .count = 5000});
        check(me, {.count = 0});
        EXPECT_OK(weftBarrier(me.comm, nullptr));
        EXPECT_EQ(asked, (std::vector<std::pair<int, size_t>>{
                             {4, 20'000}, {1, 20'000}, {3, 60'000}, {0, 20'000}, {0, 20'000}, {2, 60'000}}));
        const weftSchedule_t schedule = schedule_of(me);
        EXPECT_EQ(cell_of(schedule), "Ring/LL128");
        EXPECT_EQ(schedule.channels, 2);
        EXPECT_EQ(schedule.chunkBytes, version >= 6 ? 16U << 10 : 128U << 10);
        round == 1 ? me.destroy() : me.abort();
        EXPECT_EQ(std::pair(script.inits.load(), script.finalizes.load()), std::pair(round, round));
      }
    });
  }
}

TEST(Tuner, InTheNetLibraryMayChangeItsMindAtEveryCall) {
  run(watched({}), [](Rank& me) {
    const Call call{.count = 1 << 17};
    for (const int channels : {1, 4, 4, 2, 8}) {
      script.adjust = [&](const FakeQuestion& question) { *question.channels = channels; };
      const Traffic traffic = traffic_of(me, call);
      EXPECT_EQ(traffic.bytes_by_connection.size(), static_cast<size_t>(channels));
      for (const auto& connection : traffic.bytes_by_connection)
        EXPECT_GE(connection.second, 4 * call.count / channels);
    }
    script.adjust = nullptr;
    for (const size_t chunk : {4096, 65'536, 1024}) {
      script.resize = [&](const FakeChoice& choice) { *choice.chunk_bytes = chunk; };
      EXPECT_EQ(traffic_of(me, call).largest_payload, chunk);
    }
    EXPECT_EQ(script.questions, 8);
  });
  run(watched({.settings = {{"NCCL_TUNER_PLUGIN", "None"}}}), [](Rank&) { EXPECT_EQ(script.inits, 0); });
}

TEST(Tuner, ThatDoesNothingAgreesWithRanksThatHaveNone) {
  for (const Route route : {Route::shared_memory, Route::sockets}) {
    const auto only_rank_1 = [](int rank) { setenv("NCCL_TUNER_PLUGIN", rank == 1 ? "v7" : "none", 1); };
    run(tuned({.ranks = route == Route::sockets ? 2 : 4, .route = route, .prepare = only_rank_1}),
        [](Rank& me) {
          std::string choices;
          for (const char* collective : {"Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce"}) {
            for (size_t count = 1; count < size_t{1} << 34; count *= 3)
              choices += cell_of(schedule_of(me, collective, count));
          }
          const size_t ours = std::hash<std::string>()(choices);
          size_t tuners = ours;
          EXPECT_OK(ncclBcast(&tuners, 1, ncclUint64, 1, me.comm, nullptr));
          EXPECT_EQ(ours, tuners);
          EXPECT_EQ(script.questions > 0, me.rank == 1);
          check_every_collective(me, {1, 5000});
        });
  }
}

// Each edit must make a cell dearer by itself, whichever layout it is made in.
template <typename Constants>
void expect_constants_to_count(const char* name) {
  struct Edit {
    const char* algorithm;
    const char* protocol;
    void (*make)(Constants&, double* bandwidth_ratios);
  };
  const std::vector<Edit> edits{
      {"Ring", "Simple",
       [](Constants& c, double*) { c.baseLatencies[NCCL_ALGO_RING][NCCL_PROTO_SIMPLE] = 1e6; }},
      {"PAT", "LL",
       [](Constants& c, double*) { c.hwLatencies[NCCL_HW_NVLINK][NCCL_ALGO_PAT][NCCL_PROTO_LL] = 1e6; }},
      {"NVLS", "LL", [](Constants& c, double*) { c.llMaxBws[0][0] /= 1e9; }},
      {"Ring", "LL128", [](Constants& c, double*) { c.perChMaxRingLL128Bws[0][0] /= 1e9; }},
      {"Tree", "LL128", [](Constants& c, double*) { c.perChMaxTreeLL128Bws[0][0] /= 1e9; }},
      {"Tree", "Simple", [](Constants& c, double*) { c.perChMaxTreeBws[0][0] = 0; }},
      {"Tree", "LL", [](Constants&, double* bandwidth_ratios) { std::fill_n(bandwidth_ratios, 42, 1e-9); }}};
  launch(tuned({}, name), [&](Rank& me) {
    for (const Edit& edit : edits) {
      script.init = [&](const FakeInit& init) {
        auto* constants = static_cast<Constants*>(init.constants);
        edit.make(*constants, reinterpret_cast<double*>(constants + 1));
      };
      ASSERT_OK(join(me));
      EXPECT_OK(weftCommSetSchedule(me.comm, "algorithm", edit.algorithm));
      EXPECT_OK(weftCommSetSchedule(me.comm, "protocol", edit.protocol));
      EXPECT_GT(schedule_of(me).microseconds, 1e6) << edit.algorithm << edit.protocol;
      me.destroy();
    }
  });
}

TEST(Tuner, EditsTheConstantsOfTheCostModel) {
  expect_constants_to_count<ncclTunerConstants_v5_t>("v5");
  expect_constants_to_count<ncclTunerConstants_v7_t>("v7");
}

TEST(Tuner, ChangesTheChoiceByItsConstantsAlone) {
  const auto only_the_tree_is_quick = [](int) {
    script.init = [](const FakeInit& init) {
      auto& hops = static_cast<ncclTunerConstants_v6_t*>(init.constants)->hwLatencies[NCCL_HW_NET];
      for (auto& row : hops) std::fill_n(row, NCCL_NUM_PROTOCOLS, 1e4);
      hops[NCCL_ALGO_TREE][NCCL_PROTO_LL128] = 1;
    };
  };
  run(watched({.ranks = 4, .prepare = only_the_tree_is_quick}), [](Rank& me) {
    EXPECT_EQ(cell_of(schedule_of(me)), "Tree/LL128");
    EXPECT_EQ(schedule_of(me).decidedBy, weftDecidedByTuner);
    EXPECT_EQ(traffic_of(me, {}).bytes_by_connection.size(), (std::array{2U, 2U, 1U, 1U}[me.rank]));
  });
}

TEST(Tuner, IsOverruledWithAReasonOnce) {
  launch(tuned({}), [](Rank& me) {
    const auto overruled = [&](const char* reason, const auto& expect) {
      const std::string warnings = warnings_during([&] {
        EXPECT_OK(join(me));
        for (const size_t count : {100, 5000}) check(me, {.kind = Kind::all_gather, .count = count});
      });
      EXPECT_THAT(warnings, HasSubstr(reason));
      EXPECT_EQ(std::count(warnings.begin(), warnings.end(), '\n'), 1) << warnings;
      expect(schedule_of(me, "AllGather"));
      me.destroy();
      script.init = nullptr;
      script.adjust = nullptr;
    };
    const std::function<void(weftSchedule_t)> own = [](weftSchedule_t schedule) {
      EXPECT_EQ(cell_of(schedule), "OneShot/Simple");
      EXPECT_EQ(std::pair(schedule.channels, schedule.chunkBytes), std::pair(1, 128UL << 10));
    };
    script.adjust = [](const FakeQuestion& question) { question.costs[NCCL_ALGO_TREE][NCCL_PROTO_LL] = 0; };
    overruled("Fake is overruled: it revived Tree/LL for AllGather, which is unavailable: it cannot run",
              own);
    script.adjust = [](const FakeQuestion& question) {
      question.costs[NCCL_ALGO_COLLNET_CHAIN][NCCL_PROTO_LL] = 0;
    };
    overruled("Weft has no such algorithm", own);
    script.adjust = [](const FakeQuestion& question) {
      for (int row = 0; row < NCCL_NUM_ALGORITHMS; ++row)
        std::fill_n(question.costs[row], NCCL_NUM_PROTOCOLS, NAN);
    };
    overruled("is NaN", own);
    script.adjust = [](const FakeQuestion& question) { *question.channels = -1; };
    overruled("-1 channels", own);
    script.adjust = [](const FakeQuestion& question) { *question.channels = 1 << 20; };
    overruled("1048576 channels",
              std::function([](weftSchedule_t schedule) { EXPECT_EQ(schedule.channels, 8); }));
    script.init = [](const FakeInit& init) {
      static_cast<ncclTunerConstants_v6_t*>(init.constants)->llMaxBws[0][0] = NAN;
    };
    overruled("llMaxBws to nan", own);
    for (const size_t chunk : {size_t{0}, SIZE_MAX}) {
      script.resize = [&](const FakeChoice& choice) { *choice.chunk_bytes = chunk; };
      overruled("and gets 131072", own);
    }
    script.resize = [](const FakeChoice& choice) { *choice.chunk_bytes = 1; };
    overruled("chunks of 1 bytes",
              std::function([](weftSchedule_t schedule) { EXPECT_EQ(schedule.chunkBytes, 1024U); }));
  });
}

TEST(Tuner, OfV2MayNameACellThatDoesNotExistOrCannotRun) {
  run(tuned({}, "v2"), [](Rank& me) {
    for (const int algorithm : {-5, NCCL_ALGO_COLLNET_CHAIN, 7, 1 << 20}) {
      script.adjust = [&](const FakeQuestion& question) { prefer(question, algorithm, NCCL_PROTO_LL); };
      EXPECT_EQ(schedule_of(me).decidedBy, weftDecidedByModel);
      check(me);
    }
  });
}

TEST(Tuner, YieldsToTheApi) {
  run(tuned({}), [](Rank& me) {
    script.adjust = [](const FakeQuestion& question) {
      std::fill_n(question.costs[NCCL_ALGO_TREE], NCCL_NUM_PROTOCOLS, -1);
      *question.channels = 2;
    };
    script.resize = [](const FakeChoice& choice) { *choice.chunk_bytes = 2048; };
    check(me);
    EXPECT_OK(weftCommSetSchedule(me.comm, "algorithm", "Tree"));
    EXPECT_OK(weftCommSetSchedule(me.comm, "channels", "3"));
    EXPECT_OK(weftCommSetSchedule(me.comm, "chunkBytes", "4096"));
    EXPECT_THAT(warnings_during([&] { check(me); }), HasSubstr("it rules out all"));
    const weftSchedule_t schedule = schedule_of(me);
    EXPECT_EQ(cell_of(schedule), "Tree/Simple");
    EXPECT_EQ(std::pair(schedule.channels, schedule.chunkBytes), std::pair(3, 4096UL));
  });
}

TEST(Tuner, ThatFailsOnAllRanksFailsOnlyThatCall) {
  run(tuned({}), [](Rank& me) {
    script.adjust_result = ncclSystemError;
    EXPECT_ERROR(Operation(me, {}).issue(), ncclSystemError, "Fake", "getCollInfo");
    script.adjust_result = ncclSuccess;
    script.resize_result = ncclInProgress;
    EXPECT_ERROR(Operation(me, {}).issue(), ncclInternalError, "getChunkSize");
    script.resize_result = ncclSuccess;
    script.adjust = [](const FakeQuestion& question) {
      for (int row = 0; row < NCCL_NUM_ALGORITHMS; ++row)
        std::fill_n(question.costs[row], NCCL_NUM_PROTOCOLS, -1);
    };
    EXPECT_ERROR(Operation(me, {}).issue(), ncclInvalidUsage, "Fake", "no algorithm");
    script.adjust = nullptr;
    check(me);
  });
}

TEST(Tuner, ThatFailsInAGroupOfSeveralRanksFailsOnlyThatGroup) {
  launch(tuned({.ranks = 1}), [](Rank&) {
    std::array<ncclComm_t, 2> comms{};
    ASSERT_OK(ncclCommInitAll(comms.data(), 2, nullptr));
    const Member first{comms[0], 0, 2};
    const Member second{comms[1], 1, 2};
    const Call untuned{.kind = Kind::all_to_all};
    std::array operations{Operation(first, untuned), Operation(first, {}), Operation(second, untuned),
                          Operation(second, {})};
    script.adjust_result = ncclSystemError;
    EXPECT_ERROR(issue_group({&operations[0], &operations[1], &operations[2], &operations[3]}),
                 ncclSystemError, "getCollInfo");
    script.adjust_result = ncclSuccess;
    check_group({{first, {}}, {second, {}}});
    for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));
  });
}

TEST(Tuner, ThatFailsOnOneRankLeavesNoOtherWaiting) {
  for (const int failures : {1, 5, 100}) {
    run(tuned({.ranks = 3}), [&](Rank& me) {
      check(me);
      me.meet();
      if (me.rank == 1) script.adjust_result = ncclSystemError;
      for (int i = 0; i < (me.rank == 1 ? failures : 1); ++i) EXPECT_TRUE(failed(Operation(me, {}).issue()));
      if (me.rank != 1) {
        EXPECT_THAT(ncclGetLastError(me.comm), HasSubstr("rank 1 runs nothing, as it found no schedule"));
      }
    });
  }
}

TEST(Tuner, ThatFailsBehindARunningCallFailsTheCommunicator) {
  run(tuned({}), [](Rank& me) {
    if (me.rank == 0) {
      weftStream_t stream = nullptr;
      ASSERT_OK(weftStreamCreate(&stream));
      Operation running(me, {});
      EXPECT_OK(running.issue(stream));
      script.adjust_result = ncclSystemError;
      EXPECT_ERROR(Operation(me, {}).issue(stream), ncclSystemError, "getCollInfo");
      EXPECT_ERROR(weftStreamSynchronize(stream, -1), ncclSystemError, "getCollInfo");
      EXPECT_OK(weftStreamDestroy(stream));
    } else {
      EXPECT_TRUE(eventually([&] { return settle(ncclInProgress, me.comm) == ncclRemoteError; }));
    }
    me.meet();
  });
}

TEST(Tuner, ThatAnswersDifferentlyOnOneRankIsCaught) {
  struct Difference {
    const char* name;
    const char* shown;
    int algorithm = NCCL_ALGO_RING;
    int protocol = NCCL_PROTO_SIMPLE;
    int channels = 2;
    size_t chunk_bytes = 64 << 10;
  };
  for (const Route route : {Route::shared_memory, Route::sockets}) {
    for (const Difference& odd :
         {Difference{"the algorithm", "Tree/Simple", NCCL_ALGO_TREE},
          Difference{.name = "the protocol", .shown = "Ring/LL128", .protocol = NCCL_PROTO_LL128},
          Difference{.name = "the channels", .shown = "channels 5", .channels = 5},
          Difference{.name = "the chunk size", .shown = "chunkBytes 64512", .chunk_bytes = 63 << 10}}) {
      run(tuned({.ranks = 3, .route = route}), [&](Rank& me) {
        const Difference ours = me.rank == 1 ? odd : Difference();
        script.adjust = [&](const FakeQuestion& question) {
          prefer(question, ours.algorithm, ours.protocol);
          *question.channels = ours.channels;
        };
        script.resize = [&](const FakeChoice& choice) { *choice.chunk_bytes = ours.chunk_bytes; };
        EXPECT_ERROR(Operation(me, {.count = 100'000}).issue(), ncclInvalidUsage, odd.name, odd.shown,
                     "count 100000");
        me.meet();
      });
    }
  }
}

// Rank 2 expects the root's data directly, and the others, who pass it round a ring, are soon gone.
TEST(Tuner, ThatAnswersDifferentlyIsCaughtAfterTheOthersHaveLeft) {
  run(tuned({.ranks = 3}), [](Rank& me) {
    check(me);
    script.adjust = [&](const FakeQuestion& question) {
      prefer(question, me.rank == 2 ? NCCL_ALGO_COLLNET_DIRECT : NCCL_ALGO_RING, NCCL_PROTO_SIMPLE);
    };
    if (me.rank != 2) {
      for (int i = 0; i < 3; ++i) check(me, {.kind = Kind::broadcast});
      me.destroy();
    }
    me.meet();
    if (me.rank == 2) {
      EXPECT_ERROR(Operation(me, {.kind = Kind::broadcast}).issue(), ncclInvalidUsage, "the algorithm");
    }
  });
}

TEST(TunerInit, OfAnUnusableLibraryFailsOnEveryRank) {
  const std::map<std::string, std::vector<std::string>> reasons{
      {"absent", {"libnccl-tuner-absent.so"}},
      {"/dev/null", {"/dev/null"}},
      {"tableless", {"libnccl-tuner-tableless.so", "does not export"}},
      {"v8", {"ncclTunerPlugin_v8", "v2 to v7"}}};
  for (const auto& reason : reasons) {
    const auto on_rank_1 = [&](int rank) {
      setenv("NCCL_TUNER_PLUGIN", rank == 1 ? reason.first.c_str() : "v6", 1);
    };
    launch(tuned({.ranks = 3, .prepare = on_rank_1}), [&](Rank& me) {
      EXPECT_TRUE(failed(join(me), ncclInvalidUsage, reason.second));
      EXPECT_EQ(script.inits, 0);
    });
  }
}

// Among 8, rank 3 is no neighbour of rank 0.
TEST(TunerInit, ThatFailsOnOneRankFailsOnEveryRank) {
  launch(tuned({.ranks = 8}), [](Rank& me) {
    script.init = [](const FakeInit& init) {
      init.log(NCCL_LOG_WARN, NCCL_TUNING, "", 0, "no table for %zu", init.ranks);
    };
    if (me.rank == 3) script.init_result = ncclSystemError;
    EXPECT_ERROR(join(me), ncclSystemError, "rank 3", "libnccl-tuner-v6.so", "init", "no table for 8");
    EXPECT_EQ(me.comm, nullptr);
    EXPECT_EQ(script.finalizes, me.rank == 3 ? 0 : script.inits.load());

    const ncclResult_t begun = join_without_blocking(me);
    EXPECT_ERROR(settle(begun, me.comm), ncclSystemError, "rank 3");
    me.abort();
    script.init_result = ncclSuccess;
    ASSERT_OK(join(me));
    me.destroy();
  });
}

TEST(TunerInit, ThatKillsItsRankFailsTheOthers) {
  launch(tuned({.ranks = 3, .killed = {2}}), [](Rank& me) {
    if (me.rank == 2) script.init = [&](const FakeInit&) { me.die(); };
    EXPECT_ERROR(join(me), ncclRemoteError, "rank 2");
    me.meet();
  });
}

TEST(TunerInit, ThatHangsTimesOutTheOthers) {
  launch(tuned({.settings = {{"WEFT_INIT_TIMEOUT", "1"}}}), [](Rank& me) {
    if (me.rank == 1) script.init = [&](const FakeInit&) { me.meet(); };
    EXPECT_ERROR(join(me), ncclTimeout, "rank 1");
    if (me.rank == 0) me.meet();
  });
}

TEST(TunerInit, ThatHangsHoldsUpNoOtherCommunicatorsEnd) {
  run(tuned({.ranks = 1}), [](Rank& me) {
    std::atomic<bool> has_begun = false;
    std::atomic<bool> may_return = false;
    script.init = [&](const FakeInit&) {
      has_begun = true;
      EXPECT_TRUE(eventually([&] { return may_return.load(); }));
    };
    ncclComm_t healthy = me.comm;
    const ncclResult_t begun = join_without_blocking(me);
    ASSERT_TRUE(eventually([&] { return has_begun.load(); }));
    EXPECT_OK(ncclCommAbort(healthy));
    EXPECT_EQ(script.finalizes, 0);
    may_return = true;
    EXPECT_OK(settle(begun, me.comm));
    EXPECT_TRUE(eventually([] { return script.finalizes == 1; }));
  });
}

TEST(TunerInit, KeepsANonBlockingCommunicatorInProgress) {
  launch(tuned({}), [](Rank& me) {
    std::atomic<bool> may_return = false;
    script.init = [&](const FakeInit&) {
      while (me.rank == 1 && !may_return) std::this_thread::yield();
    };
    EXPECT_EQ(join_without_blocking(me), ncclInProgress);
    EXPECT_TRUE(eventually([] { return script.inits == 1; }));
    ncclResult_t state = ncclSuccess;
    EXPECT_OK(ncclCommGetAsyncError(me.comm, &state));
    EXPECT_EQ(state, ncclInProgress);
    me.meet();
    may_return = true;
    ASSERT_OK(settle(state, me.comm));
    Operation sum(me, {});
    EXPECT_OK(settle(sum.issue(), me.comm));
    sum.verify();
    EXPECT_EQ(script.questions, 1);
    me.destroy();
  });
}

TEST(TunerInit, WorksForSeveralRanksOfOneThreadAndLeavesNothing) {
  launch(tuned({.ranks = 1}), [](Rank&) {
    std::optional<Resources> before;
    for (const int ranks : {1, 3, 3}) {
      std::vector<ncclComm_t> comms(ranks);
      ASSERT_OK(ncclCommInitAll(comms.data(), ranks, nullptr));
      std::vector<MemberCall> calls(ranks);
      for (int rank = 0; rank < ranks; ++rank) calls[rank].member = {comms[rank], rank, ranks};
      check_group(calls);
      for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));
      if (!before) before = Resources::held();
    }
    EXPECT_TRUE(eventually([&] { return Resources::held().within(*before); }));
    EXPECT_EQ((std::array{script.inits.load(), script.questions.load(), script.finalizes.load()}),
              (std::array{7, 6, 7}));
  });
}

TEST(TunerInit, ToleratesANullContextAndTheSlotsThatCanBeNull) {
  launch(tuned({}), [](Rank& me) {
    auto& table = *static_cast<ncclTuner_v6_t*>(fake_symbol("v6", "ncclTunerPlugin_v6"));
    table = {nullptr, table.init, table.getCollInfo, nullptr, nullptr};
    script.adjust = [](const FakeQuestion& question) { EXPECT_EQ(question.context, nullptr); };
    ASSERT_OK(join(me));
    check(me);
    EXPECT_EQ(script.questions, 1);
    me.destroy();
    table.getCollInfo = nullptr;
    EXPECT_ERROR(join(me), ncclInvalidUsage, "getCollInfo is null");
    table.init = nullptr;
    EXPECT_ERROR(join(me), ncclInvalidUsage, "init is null");
  });
}

}  // namespace
}  // namespace weft::test
