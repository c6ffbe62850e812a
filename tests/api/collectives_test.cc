// Results: every collective over every route and algorithm, and the arithmetic of reductions.
#include <gtest/gtest.h>
#include <sys/syscall.h>
#include <weft.h>

#include <algorithm>
#include <map>
#include <random>
#include <thread>

#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

constexpr size_t kManyElements = 600'011;  // Up to 4.6 MiB, depending on the type.

void check_every_shape(Rank& me) {
  for (const Memory memory : kMemories) {
    check_every_collective(me, {0, 1, 7, 64, 4099}, memory, static_cast<uint64_t>(memory));
  }
  check_every_collective(me, {65'536, kManyElements}, Memory::heap);
  check_every_collective(me, {70'001}, Memory::unaligned);
  check_every_collective(me, {kManyElements / 2}, Memory::registered);
}

void check_some_shapes(Rank& me) {
  check_every_collective(me, {0, 1, 333, 150'001});
  check_every_collective(me, {4099}, Memory::unaligned);
  check_every_collective(me, {70'001}, Memory::registered);
}

// GPUs have routes of their own, which tests/gpu/engine tells apart.
void expect_shared_memory(bool used) {
  if (on_gpu()) return;
  EXPECT_EQ(link_memory_bytes() > 0, used);
}

// The whole suite takes an emulator too long for every change, so this suite goes through it briefly.
TEST(Briefly, EveryCollectiveOnEveryRoute) {
  const auto body = [](Rank& me) {
    check_every_collective(me, {1, 9001});
    check_every_collective(me, {333}, me.rank % 2 == 0 ? Memory::unaligned : Memory::stack);
    check_every_collective(me, {20'011}, Memory::registered);
  };
  const Setting small_slots{"NCCL_BUFFSIZE", "64K"};
  run({.ranks = 3, .hosting = Hosting::threads}, body);
  run({.ranks = 3, .route = Route::mixed, .settings = {small_slots}}, body);
  run({.settings = {small_slots, {"NCCL_P2P_DISABLE", "1"}}}, body);
}

TEST(Briefly, EveryTypeOperatorAndAlgorithm) {
  run({.ranks = 3, .hosting = Hosting::threads}, [](Rank& me) {
    constexpr std::array kAlgorithms{"AllReduce:OneShot", "AllReduce:TwoShot", "Ring", "AllReduce:Tree",
                                     "AllReduce:LogStep"};
    size_t turn = 0;
    for (const Element& element : kElements) {
      for (const ncclRedOp_t op : kOperators) {
        ++turn;
        EXPECT_OK(weftCommSetSchedule(me.comm, "algorithm", kAlgorithms[turn % kAlgorithms.size()]));
        check(me, {.count = turn % 7 < 3 ? 5U : 2053U, .type = element.type, .op = op, .seed = turn});
      }
    }
  });
}

TEST(Collectives, AreRightOverSharedMemory) {
  for (const int ranks : {1, 2, 3, 5, 8}) {
    run({.ranks = ranks}, [](Rank& me) {
      check_every_shape(me);
      expect_shared_memory(me.size > 1);
    });
  }
}

TEST(Collectives, AreRightOverSockets) {
  for (const int ranks : {1, 2, 3, 5, 8}) {
    run({.ranks = ranks, .route = Route::sockets}, [](Rank& me) {
      me.size <= 3 ? check_every_shape(me) : check_some_shapes(me);
      expect_shared_memory(false);
    });
  }
}

TEST(Collectives, AreRightOverMixedLinks) {
  run({.ranks = 3, .route = Route::mixed}, [](Rank& me) {
    check_every_shape(me);
    expect_shared_memory(me.rank != 1);  // Only rank 1 is alone on its machine.
  });
  run({.ranks = 8, .route = Route::mixed}, check_some_shapes);
}

TEST(Collectives, AreRightWithoutPeerAccess) {
  for (const Hosting hosting : {Hosting::processes, Hosting::threads}) {
    run({.ranks = 3, .hosting = hosting, .settings = {{"NCCL_P2P_DISABLE", "1"}}}, check_some_shapes);
  }
}

TEST(Collectives, AreRightAmongSeventeenRanks) {
  run({.ranks = 17}, [](Rank& me) { check_every_collective(me, {1, 50, 40'009}); });
}

TEST(Collectives, AreRightAmongThreads) {
  run({.ranks = 2, .hosting = Hosting::threads}, check_every_shape);
  run({.ranks = 5, .hosting = Hosting::threads}, check_some_shapes);
  run({.ranks = 3, .route = Route::sockets, .hosting = Hosting::threads}, check_some_shapes);
}

TEST(Collectives, AreRightAtSizesAroundPowersOfTwo) {
  for (const Route route : {Route::shared_memory, Route::sockets}) {
    run({.route = route}, [](Rank& me) {
      for (size_t power = 8; power <= 1 << 20; power *= 2) {
        for (const size_t count : {power - 8, power - 1, power, power + 1}) {
          for (const Kind kind : {Kind::all_reduce, Kind::broadcast, Kind::all_to_all}) {
            check(me, {.kind = kind, .count = count, .type = ncclUint8});
          }
        }
      }
    });
  }
}

TEST(Collectives, AreRightInManyRoundsOfASmallBuffer) {
  for (const Route route : kRoutes) {
    run({.ranks = 3, .route = route, .settings = {{"NCCL_BUFFSIZE", "4096"}}}, [](Rank& me) {
      check_every_collective(me, {1, 257, 20'011});
      check_every_collective(me, {20'012}, Memory::registered);
    });
  }
}

TEST(Collectives, LetEachRankChooseItsFormAndMemory) {
  run({.ranks = 4}, [](Rank& me) {
    for (const size_t count : {5, 3001, 200'003}) {
      size_t turn = me.rank;
      for (Call call : every_collective(me.size, count)) {
        call.in_place = call.in_place != (me.rank % 2 == 1);
        call.memory = kMemories[++turn % kMemories.size()];
        check(me, call);
      }
    }
  });
}

TEST(Collectives, WithoutElementsWaitForNobodyAndNeedNoBuffers) {
  run({}, [](Rank& me) {
    if (me.rank == 1) me.meet();
    EXPECT_OK(ncclAllReduce(nullptr, nullptr, 0, ncclFloat32, ncclSum, me.comm, usual_stream(me)));
    EXPECT_OK(ncclBroadcast(nullptr, nullptr, 0, ncclFloat32, 1, me.comm, usual_stream(me)));
    EXPECT_OK(ncclAllGather(nullptr, nullptr, 0, ncclFloat32, me.comm, usual_stream(me)));
    if (me.rank == 0) me.meet();
    check(me);
  });
}

TEST(Collectives, SurviveARandomProgram) {
  const auto program = [](Rank& me) {
    std::mt19937_64 shared(me.size);  // All ranks draw the same calls from it.
    std::mt19937_64 own(100 + me.rank);
    const auto draw_count = [&] {
      const size_t bound = size_t{2} << shared() % 17;
      return shared() % bound;
    };
    for (int step = 0; step < 200; ++step) {
      if (own() % 8 == 0) std::this_thread::sleep_for(own() % 3000 * 1us);
      std::vector<MemberCall> group;
      for (uint64_t transfers = shared() % 2 == 0 ? 0 : shared() % 8; transfers > 0; --transfers) {
        const auto from = static_cast<int>(shared() % me.size);
        const auto to = static_cast<int>(shared() % me.size);
        Call call{.count = draw_count(), .memory = kMemories[own() % kMemories.size()], .seed = shared()};
        for (const Kind kind : {Kind::send, Kind::recv}) {
          call.kind = kind;
          call.root = kind == Kind::send ? to : from;
          if (me.rank == (kind == Kind::send ? from : to)) group.push_back({me, call});
        }
      }
      for (uint64_t collectives = shared() % 3; collectives > 0; --collectives) {
        const auto calls = every_collective(me.size, draw_count(), kMemories[own() % kMemories.size()], step);
        group.push_back({me, calls[shared() % calls.size()]});
      }
      group.size() == 1 ? check(me, group[0].call) : check_group(group);
    }
  };
  run({.ranks = 2}, program);
  run({.ranks = 5}, program);
  run({.ranks = 4, .route = Route::mixed}, program);
  run({.ranks = 3, .hosting = Hosting::threads}, program);
}

TEST(LargeCounts, GoBeyond31Bits) {
  run({}, [](Rank& me) {
    constexpr size_t kCount = (size_t{1} << 31) + 4099;
    check(me, {.kind = Kind::all_reduce, .count = kCount, .type = ncclInt8, .in_place = true});
    check(me, {.kind = Kind::bcast, .count = kCount, .type = ncclInt8, .root = 1});
  });
}

TEST(Algorithms, RunWhatTheyServeAndRefuseTheRest) {
  using enum Kind;
  const std::map<std::string, std::vector<Kind>> refused{
      {"OneShot", {}},
      {"TwoShot", {broadcast, bcast, all_gather, reduce_scatter}},
      {"Ring", {}},
      {"Tree", {all_gather, reduce_scatter}},
      {"LogStep", {reduce, broadcast, bcast}},
  };
  for (const auto& algorithm : refused) {
    const auto body = [&](Rank& me) {
      for (const size_t count : {1, 333, 50'021}) {
        for (const Memory memory : {Memory::heap, Memory::registered}) {
          for (const Call& call : every_collective(me.size, count, memory, static_cast<uint64_t>(memory))) {
            if (std::count(algorithm.second.begin(), algorithm.second.end(), call.kind) == 0) {
              check(me, call);
            } else {
              EXPECT_ERROR(Operation(me, call).issue(), ncclInvalidUsage, "NCCL_ALGO") << call;
            }
          }
        }
      }
    };
    const Setting forced{"NCCL_ALGO", algorithm.first.c_str()};
    for (const int ranks : {2, 5, 8}) run({.ranks = ranks, .settings = {forced}}, body);
    run({.ranks = 3, .settings = {forced, {"NCCL_BUFFSIZE", "4096"}}}, body);
    run({.ranks = 4, .route = Route::mixed, .settings = {forced}}, body);
  }
}

TEST(Algorithms, GiveAllRanksTheSameBits) {
  for (const char* algorithm : {"OneShot", "TwoShot", "Ring", "Tree", "LogStep", "Hierarchical"}) {
    const std::string setting = std::string("AllReduce:") + algorithm;
    const Route route = setting.ends_with("Hierarchical") ? Route::mixed : Route::shared_memory;
    run({.ranks = 5, .route = route, .settings = {{"NCCL_ALGO", setting.c_str()}}}, [](Rank& me) {
      for (const ncclDataType_t type : {ncclFloat32, ncclBfloat16, ncclFloat8e4m3}) {
        for (const ncclRedOp_t op : {ncclSum, ncclAvg}) {
          Operation operation(me, {.count = 9001, .type = type, .op = op, .inputs = Inputs::inexact});
          ASSERT_OK(operation.issue());
          const Bytes own = operation.output();
          const Array first(me, own);
          ASSERT_OK(finish(ncclBcast(first.data(), own.size(), ncclUint8, 0, me.comm, usual_stream(me)), me));
          EXPECT_TRUE(own == first.read()) << kElements[type].name << ", operator " << op;
        }
      }
    });
  }
}

TEST(Algorithms, AnUnknownNameFailsInit) {
  launch({.settings = {{"NCCL_ALGO", "Spiral"}}}, [](Rank& me) {
    ncclComm_t comm = nullptr;
    EXPECT_ERROR(ncclCommInitRank(&comm, me.size, me.share_id(), me.rank), ncclInvalidUsage, "Spiral");
  });
}

void check_every_type_and_operator(Rank& me) {
  uint64_t seed = 0;
  for (const Element& element : kElements) {
    for (const ncclRedOp_t op : kOperators) {
      for (const Kind kind : kReductions) {
        for (const size_t count : {3, 2053}) {
          ++seed;
          check(me, {.kind = kind,
                     .count = count,
                     .type = element.type,
                     .op = op,
                     .root = static_cast<int>(seed % me.size),
                     .in_place = seed % 5 < 2,
                     .memory = seed % 7 < 3 ? Memory::unaligned : Memory::heap,
                     .seed = seed});
        }
      }
    }
  }
}

TEST(Reductions, CoverEveryTypeAndOperator) {
  for (const int ranks : {1, 2, 5}) run({.ranks = ranks}, check_every_type_and_operator);
  run({.ranks = 3, .route = Route::mixed}, check_every_type_and_operator);
  for (const char* algorithms : {"Ring", "Tree;ReduceScatter:LogStep", "LogStep;Reduce:TwoShot"}) {
    run({.ranks = 3, .settings = {{"NCCL_ALGO", algorithms}}}, check_every_type_and_operator);
  }
}

void expect_all_reduce(Rank& me, ncclDataType_t type, ncclRedOp_t op, double mine, double result) {
  for (const size_t count : {1, 50'001}) {
    const Array data(me, repeated(type, mine, count));
    ASSERT_OK(
        finish(ncclAllReduce(data.data(), data.data(), count, type, op, me.comm, usual_stream(me)), me));
    EXPECT_TRUE(data.read() == repeated(type, result, count))
        << count << " " << kElements[type].name << ": the first is " << decode(type, data.read().data())
        << ", and all should be " << result;
  }
}

TEST(Reductions, RoundNarrowFloatsOnce) {
  run({.ranks = 8}, [](Rank& me) {
    for (int holder = 0; holder < me.size; ++holder) {
      expect_all_reduce(me, ncclBfloat16, ncclSum, me.rank == holder ? 256 : 1, 264);
    }
    expect_all_reduce(me, ncclFloat16, ncclSum, me.rank == 0 ? 2048 : 1, 2056);
    expect_all_reduce(me, ncclFloat8e4m3, ncclSum, me.rank == 0 ? 16 : 1, 24);
    expect_all_reduce(me, ncclFloat8e5m2, ncclSum, me.rank == 0 ? 8 : 1, 16);
    expect_all_reduce(me, ncclFloat16, ncclAvg, 60'000, 60'000);
  });
}

TEST(Reductions, AverageIntegersByTruncatingTheWrappedSum) {
  for (const char* algorithm : {"OneShot", "Ring"}) {
    run({.ranks = 3, .settings = {{"NCCL_ALGO", algorithm}}}, [](Rank& me) {
      expect_all_reduce(me, ncclInt32, ncclAvg, me.rank == 0 ? -8 : 0, -2);
      expect_all_reduce(me, ncclInt8, ncclAvg, 50, -35);
      expect_all_reduce(me, ncclUint8, ncclAvg, 100, 14);
      expect_all_reduce(me, ncclInt32, ncclSum, INT32_MAX, INT32_MAX - 2);
      expect_all_reduce(me, ncclUint8, ncclProd, 7, 343 - 256);
    });
  }
}

TEST(Reductions, FoldInRankOrderWhenDeterministic) {
  for (const Route route : kRoutes) {
    run({.ranks = 5, .route = route, .settings = {{"WEFT_DETERMINISTIC", "1"}}}, [](Rank& me) {
      size_t turn = 0;
      for (const Element& element : kElements) {
        if (!element.is_float()) continue;
        for (const Kind kind : kReductions) {
          for (const size_t count : {1, 777, 60'013}) {
            ++turn;
            check(me, {.kind = kind,
                       .count = count,
                       .type = element.type,
                       .op = turn % 5 < 2 ? ncclAvg : ncclSum,
                       .root = static_cast<int>(turn % me.size),
                       .in_place = turn % 7 < 3,
                       .memory = kMemories[turn % kMemories.size()],
                       .inputs = Inputs::inexact});
          }
        }
      }
    });
  }
}

TEST(Reductions, CopyAHostScalarButReadADeviceScalarLate) {
  run({}, [](Rank& me) {
    for (const ncclScalarResidence_t residence : {ncclScalarHostImmediate, ncclScalarDevice}) {
      float on_host = 2;
      Array<float> on_device(me, {2});
      float* scalar = residence == ncclScalarDevice ? on_device.data() : &on_host;
      ncclRedOp_t op = ncclSum;
      ASSERT_OK(ncclRedOpCreatePreMulSum(&op, scalar, ncclFloat32, residence, me.comm));
      const Array<float> value(me, {1});
      EXPECT_OK(ncclGroupStart());
      EXPECT_OK(ncclAllReduce(value.data(), value.data(), 1, ncclFloat32, op, me.comm, usual_stream(me)));
      EXPECT_OK(ncclRedOpDestroy(op, me.comm));
      on_host = 5;
      on_device.write({5});
      EXPECT_OK(finish(ncclGroupEnd(), me));
      EXPECT_EQ(value.read()[0], residence == ncclScalarDevice ? 10 : 4);
    }
  });
}

TEST(RegisteredMemory, CanBeUsedAgainAndAgain) {
  run({.ranks = 3}, [](Rank& me) {
    for (const Call& call : every_collective(me.size, 100'003, Memory::registered)) {
      Operation operation(me, call);
      for (uint64_t seed = 0; seed < 4; ++seed) {
        operation.reseed(seed);
        ASSERT_OK(operation.issue());
        operation.verify();
      }
    }
  });
}

// A new allocation often gets the address of the last, which must not revive a peer's mapping of that.
TEST(RegisteredMemory, CanBeFreedBetweenCallsOnSomeRanks) {
  for (const Hosting hosting : {Hosting::processes, Hosting::threads}) {
    run({.ranks = 3, .hosting = hosting}, [](Rank& me) {
      for (uint64_t cycle = 0; cycle < 80; ++cycle) {
        check(me, {.kind = cycle % 3 == 0 ? Kind::all_gather : Kind::all_reduce,
                   .count = 65'536,
                   .memory = ((cycle >> me.rank) & 1) != 0 ? Memory::registered : Memory::heap,
                   .seed = cycle});
      }
    });
  }
}

TEST(RegisteredMemory, MayBeOrdinaryOrPartOfAnAllocation) {
  run({}, [](Rank& me) {
    constexpr size_t kCount = 100'000;
    const Array ordinary(me, std::vector<int>(kCount));
    const Array input(me, std::vector(kCount, me.rank + 1));
    void* allocation = nullptr;
    ASSERT_OK(ncclMemAlloc(&allocation, 2 * kCount * sizeof(int)));
    const auto sum = [&](const int* from, int* to) {
      return finish(ncclAllReduce(from, to, kCount, ncclInt32, ncclSum, me.comm, usual_stream(me)), me);
    };
    for (int* data : {ordinary.data(), static_cast<int*>(allocation) + 1001}) {
      for (const size_t registered : {kCount, kCount / 2, kCount}) {
        void* handle = nullptr;
        ASSERT_OK(ncclCommRegister(me.comm, data, registered * sizeof(int), &handle));
        EXPECT_OK(sum(input.data(), data));
        EXPECT_OK(sum(data, data));
        EXPECT_OK(ncclCommDeregister(me.comm, handle));
        EXPECT_OK(sum(data, ordinary.data()));
        EXPECT_TRUE(ordinary.read() == std::vector(kCount, 12));
      }
    }
    EXPECT_OK(ncclCommDeregister(me.comm, nullptr));
    EXPECT_OK(ncclMemFree(allocation));
  });
}

// Ranks that share a processor read large messages straight from each other's memory, if they may.
TEST(OnHostConfined, RanksShareOneProcessor) {
  run({.ranks = 3, .prepare = [](int) { pin_to_one_processor(); }}, [](Rank& me) {
    check_every_collective(me, {5, kManyElements});
  });
}

TEST(OnHostConfined, RanksMayNotReadEachOthersMemory) {
  for (const int forbidden_ranks : {1, 3}) {
    const auto prepare = [&](int rank) {
      pin_to_one_processor();
      if (rank < forbidden_ranks) forbid_system_call(SYS_process_vm_readv);
    };
    run({.ranks = 3, .prepare = prepare}, [](Rank& me) { check_every_collective(me, {5, kManyElements}); });
  }
}

TEST(OnHostConfined, RanksMayNotShareMemory) {
  for (const int forbidden_ranks : {1, 3}) {
    const auto prepare = [&](int rank) {
      if (rank < forbidden_ranks) forbid_system_call(SYS_memfd_create);
    };
    run({.ranks = 3, .prepare = prepare}, [](Rank& me) { check_every_collective(me, {5, 100'003}); });
  }
}

// CMakeLists.txt also runs this one with a tiny and with a read-only /dev/shm.
TEST(OnHostConfined, RanksNeedNoSharedMemoryFolder) {
  run({.ranks = 3}, [](Rank& me) {
    check_some_shapes(me);
    EXPECT_GT(link_memory_bytes(), 0U);
  });
}

}  // namespace
}  // namespace weft::test
