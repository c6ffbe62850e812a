// What each way of making a communicator checks, reads and starts.
#include "life_cycle/helpers.h"

namespace weft::test {
namespace {

ncclComm_t stale_handle() { return reinterpret_cast<ncclComm_t>(1); }

// Each makes one rank.
using Maker = ncclResult_t (*)(ncclComm_t*, ncclUniqueId);
constexpr std::array<Maker, 3> kMakers{
    [](ncclComm_t* comm, ncclUniqueId id) { return ncclCommInitRank(comm, 1, id, 0); },
    [](ncclComm_t* comm, ncclUniqueId id) { return ncclCommInitRankScalable(comm, 1, 0, 1, &id, nullptr); },
    [](ncclComm_t* comm, ncclUniqueId /*id*/) { return ncclCommInitAll(comm, 1, nullptr); }};

TEST(Creation, NamesABadArgumentAndLeavesNoHandle) {
  run_alone([] {
    constexpr int kMost = 1 << 18;
    ncclUniqueId id{};
    ncclComm_t comm = stale_handle();
    const auto expect_refusal = [&](ncclResult_t result, const char* text) {
      EXPECT_ERROR(result, ncclInvalidArgument, text);
      EXPECT_EQ(std::exchange(comm, stale_handle()), nullptr) << text;
    };
    expect_refusal(ncclCommInitRank(&comm, 0, id, 0), "nranks 0 is outside 1 to 262144");
    expect_refusal(ncclCommInitRank(&comm, kMost + 1, id, 0), "nranks 262145 is outside");
    expect_refusal(ncclCommInitRank(&comm, kMost, id, kMost), "rank 262144 is outside 0 to 262143");
    expect_refusal(ncclCommInitRank(&comm, 2, id, -1), "rank -1");
    expect_refusal(ncclCommInitRank(&comm, 2, id, 0), "commId");
    expect_refusal(ncclCommInitRankScalable(&comm, 2, 2, 1, &id, nullptr), "myrank 2");
    expect_refusal(ncclCommInitRankScalable(&comm, 2, 0, 0, &id, nullptr), "nId 0");
    expect_refusal(ncclCommInitRankScalable(&comm, 2, 0, 3, &id, nullptr), "nId 3");
    const std::array devices{-1, 0, -2, 0, -3};
    EXPECT_ERROR(ncclCommInitAll(&comm, 1, devices.data()), ncclInvalidArgument, "devlist[0] is -1");
    EXPECT_ERROR(ncclCommInitAll(&comm, 2, &devices[1]), ncclInvalidArgument, "devlist[1] is -2");
    EXPECT_ERROR(ncclCommInitAll(&comm, 0, nullptr), ncclInvalidArgument, "ndev 0");
    EXPECT_ERROR(ncclCommInitAll(nullptr, 1, nullptr), ncclInvalidArgument, "comm is NULL");
    EXPECT_ERROR(ncclGetUniqueId(nullptr), ncclInvalidArgument, "uniqueId is NULL");
    EXPECT_OK(ncclCommInitAll(&comm, 1, &devices[3]));
    EXPECT_OK(ncclCommDestroy(comm));
    for (const auto end : {ncclCommFinalize, ncclCommDestroy, ncclCommAbort}) EXPECT_OK(end(nullptr));
  });
}

TEST(Creation, ReadsSettingsAfresh) {
  for (const Maker make : kMakers) {
    run_alone([&] {
      ncclComm_t comm = lone_rank();
      EXPECT_OK(ncclCommDestroy(comm));
      ncclUniqueId id = new_id();
      comm = lone_rank();
      EXPECT_OK(ncclCommDestroy(comm));
      setenv("NCCL_NET", "absent", 1);
      EXPECT_ERROR(make(&comm, id), ncclInvalidUsage, "absent");
      EXPECT_EQ(comm, nullptr);
      setenv("NCCL_COMM_ID", "nonsense", 1);
      EXPECT_ERROR(ncclGetUniqueId(&id), ncclInvalidArgument, "nonsense");
    });
  }
}

TEST(Creation, GivesTheFailureOfAnEnvPluginAsTheReasonForAllElse) {
  launch({.prepare = [](int rank) { setenv("NCCL_ENV_PLUGIN", rank == 1 ? "absent" : "none", 1); }},
         [](Rank& me) {
           EXPECT_ERROR(ncclCommInitRank(&me.comm, 2, me.share_id(), me.rank), ncclInvalidUsage,
                        "rank 1: env plugin absent");
           if (me.rank == 0) return;
           ncclUniqueId id{};
           EXPECT_ERROR(ncclGetUniqueId(&id), ncclInvalidUsage, "absent");
           for (const Maker make : kMakers) {
             me.comm = stale_handle();
             EXPECT_ERROR(make(&me.comm, id), ncclInvalidUsage);
             EXPECT_THAT(ncclGetLastError(nullptr), testing::StartsWith("env plugin absent"));
             EXPECT_EQ(me.comm, nullptr);
           }
         });
}

TEST(Creation, WithSeveralIdsUsesThemAllUp) {
  alone_with_fakes([] {
    std::array ids{new_id(), new_id()};
    std::array<ncclComm_t, 2> comms{};
    ncclGroupStart();
    for (int rank = 0; rank < 2; ++rank)
      EXPECT_OK(ncclCommInitRankScalable(&comms[rank], 2, rank, 2, ids.data(), nullptr));
    EXPECT_OK(ncclGroupEnd());
    for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));
  });
}

TEST(Creation, InAGroupHasStartedItsNetPluginOnReturn) {
  alone_with_fakes([] {
    const auto create = [] {
      const ncclUniqueId id = new_id();
      std::array<ncclComm_t, 2> comms{};
      ncclGroupStart();
      for (int rank = 0; rank < 2; ++rank) {
        const int before = times_called("net.getProperties");
        EXPECT_OK(ncclCommInitRank(&comms[rank], 2, id, rank));
        EXPECT_GT(times_called("net.getProperties"), before);
      }
      EXPECT_OK(ncclGroupEnd());
      for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));
    };
    EXPECT_TRUE(is_ever_within(900ms, create));
  });
}

TEST(Creation, OfAllRanksTakesTheListedDevicesOrLeavesNothing) {
  const auto body = [] {
    std::array<ncclComm_t, 2> comms{};
    const std::array devices{3, 1, 99};
    for (const int* list : {devices.data(), static_cast<const int*>(nullptr)}) {
      ASSERT_OK(ncclCommInitAll(comms.data(), 2, list));
      for (int rank = 0; rank < 2; ++rank) {
        std::array<int, 3> answers{-2, -2, -2};
        EXPECT_OK(ncclCommCuDevice(comms[rank], &answers[0]));
        EXPECT_OK(ncclCommUserRank(comms[rank], &answers[1]));
        EXPECT_OK(ncclCommCount(comms[rank], &answers[2]));
        EXPECT_THAT(answers, ElementsAre(list != nullptr ? list[rank] : rank, rank, 2));
        EXPECT_OK(ncclCommDestroy(comms[rank]));
      }
    }
    EXPECT_ERROR(ncclCommInitAll(comms.data(), 2, &devices[1]), ncclInvalidArgument, "device 99");
    EXPECT_THAT(comms, testing::Each(nullptr));
  };
  alone_with_fakes(body, Device::emulated);
}

TEST(Creation, StartsEachPluginAlsoIfItIsTheOnlyOne) {
  for (const bool tunes : {true, false}) {
    const auto body = [&] {
      EXPECT_EQ(times_called("tuner.init"), tunes ? 1 : 0);
      EXPECT_EQ(times_called("profiler.init"), tunes ? 0 : 1);
    };
    alone_with_fakes(body, Device::host, {{tunes ? "NCCL_PROFILER_PLUGIN" : "NCCL_TUNER_PLUGIN", "none"}});
  }
}

TEST(Creation, NeedsANetPluginOnlyIfItIsNamedOrUsed) {
  launch(with_fakes({.settings = {{"NCCL_NET_PLUGIN", "none"}, {"NCCL_DEBUG", "INFO"}}}), [](Rank& me) {
    EXPECT_THAT(output_of([] { EXPECT_OK(ncclCommDestroy(lone_rank())); }),
                Not(HasSubstr("using net plugin")));
    EXPECT_THAT(output_of([&] { EXPECT_OK(ncclCommDestroy(me.connect().comm)); }),
                HasSubstr("using net plugin Socket"));
  });
  for (const Route route : {Route::shared_memory, Route::sockets}) {
    launch({.route = route, .device = Device::host}, [&](Rank& me) {
      hide_library("libnccl-net-socket.so");
      me.comm = me.connect().comm;
      me.meet();
      const ncclResult_t result = weftBarrier(me.comm, nullptr);
      EXPECT_TRUE(route == Route::sockets
                      ? failed(result, ncclInvalidUsage, {"needs a net plugin", "libnccl-net-socket.so"})
                      : succeeded(result));
      me.destroy();
    });
  }
}

TEST(Creation, IsLogged) {
  for (const Device device : {Device::host, Device::emulated}) {
    launch({.ranks = 1, .device = device, .settings = {{"NCCL_DEBUG", "INFO"}}}, [](Rank&) {
      const std::string log = output_of([] { EXPECT_OK(ncclCommDestroy(lone_rank())); });
      EXPECT_THAT(log, AllOf(HasSubstr("NCCL version"), HasSubstr(": rank 0 of 1 on 1 machines\n")));
      EXPECT_EQ(log.find("rank 0 runs on hip device 0") != std::string::npos, on_gpu());
    });
  }
}

}  // namespace
}  // namespace weft::test
