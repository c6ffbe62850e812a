// Jobs that run through net plugins of every version, and fail with them, by way of the public API alone.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <weft.h>
#include <weft/abi/net.h>

#include <atomic>
#include <thread>

#include "base/scoped.h"
#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

using Words = std::vector<std::string>;

std::string fussy(int version) { return FAKES "/libnccl-net-fussy" + std::to_string(version) + ".so"; }

int counter(const std::string& library, const char* name, int index = 0) {
  void* loaded = dlopen(library.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (loaded == nullptr) throw std::runtime_error(library + " is not loaded");
  const int value = static_cast<std::atomic<int>*>(dlsym(loaded, name))[index];
  dlclose(loaded);
  return value;
}

Job job_through(const std::string& plugins, std::vector<Setting> settings = {}, int ranks = 3) {
  return {
      .ranks = ranks, .route = Route::sockets, .settings = std::move(settings), .prepare = [plugins](int) {
        setenv("NCCL_NET_PLUGIN", plugins.c_str(), 1);
      }};
}

ncclResult_t join(Rank& me) { return ncclCommInitRank(&me.comm, me.size, me.share_id(), me.rank); }

void join_check_and_leave(Rank& me) {
  ASSERT_OK(join(me));
  check(me);
  me.destroy();
}

void expect_refusal(const Job& job, const Words& words) {
  launch(job, [&](Rank& me) { EXPECT_TRUE(failed(join(me), ncclInvalidUsage, words)); });
}

// The code depends on whether this rank or a peer meets the fault first.
void expect_link_failure(Rank& me, const Words& words) {
  me.meet();  // So that the failure ends no peer's init.
  const ncclResult_t result = Operation(me, {}).issue();
  EXPECT_NE(result, ncclSuccess);
  EXPECT_TRUE(failed(result, result, words));
}

// What `body` writes to the standard error stream.
std::string log_of(const std::function<void()>& body) {
  testing::internal::CaptureStderr();
  body();
  return testing::internal::GetCapturedStderr();
}

void expect_one_warning(const std::string& log, const std::string& words) {
  EXPECT_EQ(std::count(log.begin(), log.end(), '\n'), 1) << log;
  EXPECT_THAT(log, AllOf(testing::HasSubstr("WARN"), testing::HasSubstr(words)));
}

class NetVersion : public testing::TestWithParam<int> {
 protected:
  const int version = GetParam();
  const std::string library = fussy(version);
};
INSTANTIATE_TEST_SUITE_P(, NetVersion, testing::Range(6, 13), testing::PrintToStringParamName());

TEST_P(NetVersion, CarriesCollectivesOfOneCommunicatorAfterAnother) {
  launch(job_through(library, {{"NCCL_NET", "unstarted"}, {"NCCL_BUFFSIZE", "64K"}}), [&](Rank& me) {
    for (int cycle = 1; cycle <= 2; ++cycle) {
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      if (cycle == 2) config.trafficClass = 5;
      ASSERT_OK(ncclCommInitRankConfig(&me.comm, me.size, me.share_id(), me.rank, &config));
      check_every_collective(me, {cycle == 1 ? 50'000U : 1U});
      EXPECT_GT(counter(library, "fussy_open"), 0);
      if (version >= 10) {
        EXPECT_EQ(counter(library, "fussy_traffic_class"), cycle == 2 ? 5 : -1);
      }
      me.destroy();
      EXPECT_TRUE(eventually([&] {
        return counter(library, "fussy_open") == 0 &&
               counter(library, "fussy_finalizes") == (version >= 11 ? cycle : 0);
      }));
      EXPECT_EQ(counter(library, "fussy_inits"), version >= 11 ? cycle : 1);
    }
  });
}

TEST_P(NetVersion, ServesTwoCommunicatorsAtOnceDespiteNonsenseProperties) {
  run(job_through(library, {{"FUSSY_FAULT", "nonsense"}}, 2), [&](Rank& me) {
    const Member second = me.connect();
    check_group({{me, {}}, {second, {.kind = Kind::all_to_all}}});
    me.destroy();
    check(second);
    EXPECT_OK(ncclCommDestroy(second.comm));
  });
}

TEST_P(NetVersion, AFailedInitIsFinal) {
  launch(job_through(library, {{"FUSSY_FAULT", "init"}}), [&](Rank& me) {
    for (int i = 0; i < 2; ++i) {
      EXPECT_ERROR(join(me), ncclInvalidUsage, library, "init failed with code 2: no driver",
                   "exports v" + std::to_string(version), "accepts v6 to v12");
    }
    EXPECT_EQ(counter(library, "fussy_inits"), 1);
    EXPECT_EQ(counter(library, "fussy_finalizes"), 0);
  });
}

TEST_P(NetVersion, NeedsASaneNumberOfDevices) {
  for (const auto& [count, words] : {std::pair{"0", "no device"},
                                     {"-3", "claims -3 devices"},
                                     {"2147483647", "claims 2147483647 devices"}}) {
    expect_refusal(job_through(library, {{"FUSSY_DEVICES", count}}, 1), {library, words});
  }
}

TEST(NetPlugin, CarriesBulkDataThroughAllItsFastestDevices) {
  run(job_through(fussy(12), {{"FUSSY_DEVICES", "4"}, {"FUSSY_SLOW_DEVICE", "1"}}, 2), [](Rank& me) {
    constexpr int kBytes = 3 << 20;
    check(me, {.kind = Kind::all_gather, .count = kBytes, .type = ncclUint8});
    for (int device = 0; device < 4; ++device)
      EXPECT_NEAR(counter(fussy(12), "fussy_sent_through", device), device == 1 ? 0 : kBytes / 3, 4096);
  });
}

TEST(NetPlugin, MayHaveOtherDevicesOnEachRank) {
  Job job = job_through(fussy(12));
  job.prepare = [name_plugin = job.prepare](int rank) {
    name_plugin(rank);
    setenv("FUSSY_DEVICES", std::to_string(1 + 2 * rank).c_str(), 1);
  };
  run(job, [](Rank& me) { check_every_collective(me, {100'000}); });
}

TEST(NetPlugin, HasACallsReceivesPostedAheadOfTime) {
  run(job_through(fussy(6), {{"FUSSY_DEVICES", "1"}}, 2), [](Rank& me) {
    check(me, {.kind = me.rank == 0 ? Kind::send : Kind::recv, .count = kBulk, .root = 1 - me.rank});
    // More than one message's head and payload. How many more depends on when the first ones arrive.
    EXPECT_GE(counter(fussy(6), "fussy_most_receives"), me.rank == 0 ? 0 : 3);
  });
}

TEST(NetPlugin, WithReceivesPostedAheadStillNamesRanksThatDisagree) {
  for (const size_t count : {size_t{10}, size_t{9000}, kBulk + 3000}) {
    run(job_through(fussy(12), {}, 2), [&](Rank& me) {
      check(me, {.count = kBulk});
      me.meet();
      EXPECT_ERROR(Operation(me, {.count = me.rank == 0 ? kBulk : count}).issue(), ncclInvalidUsage,
                   "disagree on count");
    });
  }
}

TEST(SocketLink, SpreadsBulkDataOverTheStreamsAskedFor) {
  const std::vector<Setting> settings{{"NCCL_SOCKET_NTHREADS", "2"}, {"NCCL_NSOCKS_PERTHREAD", "3"}};
  run({.route = Route::sockets, .device = Device::host, .settings = settings}, [](Rank& me) {
    check(me);
    const size_t before = Resources::held().descriptors;
    me.meet();
    check_every_collective(me, {100'000});
    EXPECT_EQ(Resources::held().descriptors, before + 5);  // Each serves both directions.
    me.meet();
  });
}

TEST(SocketLink, HasLongerMessagesByDefaultUnlessRanksAlsoShareMemory) {
  for (const auto& [route, chunk] : {std::pair{Route::sockets, 512 << 10}, {Route::mixed, 256 << 10}}) {
    const auto unset = [](int) { unsetenv("NCCL_BUFFSIZE"); };
    run({.ranks = 3, .route = route, .device = Device::host, .prepare = unset}, [chunk = chunk](Rank& me) {
      weftSchedule_t schedule = WEFT_SCHEDULE_INITIALIZER;
      ASSERT_OK(weftCommGetSchedule(me.comm, "AllGather", kBulk, ncclFloat32, &schedule));
      EXPECT_EQ(schedule.chunkBytes, chunk);
      check_every_collective(me, {kBulk});
    });
  }
}

TEST(SocketLink, MovesBulkDataWithoutABufferOfItsOwn) {
  constexpr size_t kBytes = 8 << 20;
  run({.route = Route::sockets, .device = Device::host, .settings = {{"NCCL_BUFFSIZE", "32M"}}}, [](Rank&
                                                                                                        me) {
    Operation transfer(me, {me.rank == 0 ? Kind::send : Kind::recv, kBytes, ncclUint8, ncclSum, 1 - me.rank});
    const size_t before = resident_bytes();
    ASSERT_OK(transfer.issue());
    EXPECT_LT(resident_bytes(), before + kBytes);
    transfer.verify();
  });
}

TEST(NetPlugin, GetsItsDemandsOnSeveralChannelsToo) {
  run(job_through(fussy(6), {{"NCCL_BUFFSIZE", "256K"}, {"FUSSY_DEVICES", "1"}}), [](Rank& me) {
    ASSERT_OK(weftCommSetSchedule(me.comm, "channels", "3"));
    check_every_collective(me, {100'000});
    EXPECT_GT(counter(fussy(6), "fussy_open"), 4);  // One channel has two comms for each of two peers.
  });
}

TEST(NetPlugin, ThatLacksANeededSlotIsRefused) {
#define SLOT(name) std::pair(#name, offsetof(ncclNet_v6_t, name))
  for (const auto& [slot, offset] : {SLOT(devices), SLOT(getProperties), SLOT(listen), SLOT(connect),
                                     SLOT(accept), SLOT(regMr), SLOT(deregMr), SLOT(isend), SLOT(irecv),
                                     SLOT(test), SLOT(closeSend), SLOT(closeRecv), SLOT(closeListen)}) {
    const std::string at = std::to_string(offset);
    expect_refusal(job_through(fussy(6 + offset / 8 % 7), {{"FUSSY_NULL_SLOT_AT", at.c_str()}}, 1),
                   {"lacks", slot});
  }
#undef SLOT
}

TEST(NetPlugin, MayLackANameAFlushOrAFinalize) {
  for (const size_t offset :
       {offsetof(ncclNet_v12_t, name), offsetof(ncclNet_v12_t, iflush), offsetof(ncclNet_v12_t, finalize)}) {
    const std::string at = std::to_string(offset);
    launch(job_through(fussy(12), {{"FUSSY_NULL_SLOT_AT", at.c_str()}}, 2), join_check_and_leave);
  }
}

TEST(NetPlugin, NeedsASaneLargestMessage) {
  for (const char* bytes : {"0", "-1"}) {
    expect_refusal(job_through(fussy(9), {{"FUSSY_MAX_P2P_BYTES", bytes}}, 1), {"maxP2pBytes"});
  }
}

TEST(NetPlugin, WithASmallLargestMessageGetsSmallMessages) {
  run(job_through(fussy(9), {{"FUSSY_MAX_P2P_BYTES", "4096"}}),
      [](Rank& me) { check(me, {.count = 100'000}); });
}

TEST(NetPlugin, ThatOneRankLacksIsNamedToALateRank) {
  launch({}, [](Rank& me) {
    if (me.rank == 0) setenv("NCCL_NET_PLUGIN", "absent", 1);
    const ncclUniqueId id = me.share_id();
    if (me.rank == 1) std::this_thread::sleep_for(std::chrono::milliseconds(1300));
    EXPECT_ERROR(ncclCommInitRank(&me.comm, me.size, id, me.rank), ncclInvalidUsage, "rank 0", "absent");
  });
}

TEST(NetPlugin, ThatGivesANullListenerFailsTheCall) {
  run(job_through(fussy(8), {{"FUSSY_FAULT", "null listener"}}), [](Rank& me) {
    expect_link_failure(me, {"Fussy", "listen gave a null comm"});
  });
}

TEST(NetPlugin, MaySetTheProtocolInItsInit) {
  expect_refusal(job_through(fussy(12), {{"FUSSY_FAULT", "sets NCCL_PROTO"}}),
                 {"NCCL_PROTO", "from-the-plugin"});
}

TEST(NetPlugin, MayWaitForThePeerInItsLastClose) {
  run(job_through(fussy(11), {{"FUSSY_FAULT", "close waits"}}), [](Rank& me) {
    check(me, {.kind = Kind::all_to_all});
    me.destroy();
    EXPECT_TRUE(eventually([] { return counter(fussy(11), "fussy_finalizes") == 1; }));
  });
}

TEST(NetPlugin, MayLoseWhatIsUnreadWhenTheSenderCloses) {
  for (const Kind kind : {Kind::broadcast, Kind::send}) {
    launch(job_through(fussy(6), {{"FUSSY_FAULT", "loses messages"}}, 2), [&](Rank& me) {
      me.comm = me.connect().comm;
      if (me.rank == 1) {
        check(me, {.kind = kind, .root = kind == Kind::send ? 0 : 1});
        if (kind == Kind::broadcast) me.destroy();  // Otherwise it just exits.
        return;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(150));
      check(me, {.kind = kind == Kind::send ? Kind::recv : kind, .root = 1});
      me.meet();
      me.destroy();
    });
  }
}

TEST(NetPlugin, ThatIsNamedAndUnusableOnOneRankFailsInitOnAll) {
  const ScratchFolder folder;
  folder.write("text.so", std::string(100, 'x'));
  const std::string text = folder.path() / "text.so";
  for (const auto& test_case : std::vector<std::pair<std::string, Words>>{
           {"absent", {"no such file", "libnccl-net-absent.so", "librccl-net-absent.so"}},
           {text, {"invalid ELF header"}},
           {"libm.so.6", {"does not export ncclNetPlugin_vN", "accepts v6 to v12"}},
           {FAKES "/libnccl-net-unsupported.so", {"ncclNetPlugin_v5, v13", "accepts v6 to v12"}},
           {fussy(7), {"init failed", "no driver", "exports v7", "accepts v6 to v12"}}}) {
    const auto prepare = [&](int rank) {
      setenv("NCCL_NET_PLUGIN", (rank == 1 ? test_case.first : fussy(7)).c_str(), 1);
      if (rank == 1) setenv("FUSSY_FAULT", "init", 1);
    };
    Words words = test_case.second;
    words.insert(words.end(), {"rank 1", "NCCL_NET_PLUGIN", test_case.first});
    expect_refusal({.ranks = 3, .prepare = prepare}, words);
  }
}

TEST(NetFallBack, WithinANamedListWarnsOnce) {
  launch(job_through("absent," + fussy(6)), [](Rank& me) {
    expect_one_warning(log_of([&] { join_check_and_leave(me); }), "libnccl-net-absent.so");
    EXPECT_EQ(log_of([&] { join_check_and_leave(me); }), "");
    EXPECT_EQ(counter(fussy(6), "fussy_inits"), 1);
  });
}

// A library that Weft finds without being told its name.
class ImplicitNet : public testing::Test {
 protected:
  Job job_with(const char* file, std::vector<Setting> settings = {}) {
    std::filesystem::copy(fussy(10), folder.place(file));
    settings.push_back({"WEFT_PLUGIN_PATH", folder.path().c_str()});
    return {.ranks = 3, .route = Route::sockets, .settings = settings};
  }

  const ScratchFolder folder{FAKES};
};

TEST_F(ImplicitNet, ServesUnderRcclsNameToo) {
  launch(job_with("librccl-net.so", {{"NCCL_NET", "Fussy"}}),
         [](Rank& me) { EXPECT_EQ(log_of([&] { join_check_and_leave(me); }), ""); });
}

TEST_F(ImplicitNet, ThatIsUnusableWarnsOnce) {
  launch(job_with("libnccl-net.so", {{"FUSSY_FAULT", "init"}}), [](Rank& me) {
    expect_one_warning(log_of([&] { join_check_and_leave(me); }), "no driver");
    EXPECT_EQ(log_of([&] { join_check_and_leave(me); }), "");
  });
}

TEST_F(ImplicitNet, IsPassedOverInSilenceForTheOneAskedFor) {
  launch(job_with("libnccl-net.so", {{"FUSSY_DEVICES", "0"}, {"NCCL_NET", "Socket"}}),
         [](Rank& me) { EXPECT_EQ(log_of([&] { join_check_and_leave(me); }), ""); });
}

TEST_F(ImplicitNet, ThatFailsOnOneRankNeverGetsAnotherPluginsHandle) {
  Job job = job_with("libnccl-net.so", {{"NCCL_DEBUG", "NONE"}});
  job.ranks = 2;
  job.prepare = [](int rank) { setenv("FUSSY_DEVICES", rank == 1 ? "0" : "1", 1); };
  run(job, [](Rank& me) { expect_link_failure(me, {"Fussy", "Socket", "NCCL_NET"}); });
}

TEST(NetPlugin, StaysTheSameWhenTheProgramChangesItsFolder) {
  launch(job_through("./libnccl-net-fussy11.so", {}, 2), [](Rank& me) {
    for (const char* folder : {FAKES, "/"}) {
      std::filesystem::current_path(folder);
      join_check_and_leave(me);
    }
    EXPECT_EQ(counter(fussy(11), "fussy_inits"), 2);
  });
}

TEST(NetTemplate, ServesAJob) {
  run(job_through(FAKES "/libnccl-net-unix.so", {{"NCCL_NET", "@NAME@"}}), [](Rank& me) {
    check_every_collective(me, {1, 200'000});
  });
}

}  // namespace
}  // namespace weft::test
