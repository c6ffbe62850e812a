// Which way data takes between two GPUs.
#include <fstream>

#include "gpu/engine/emulated.h"

namespace weft::test {
namespace {

constexpr Setting kLogged{"NCCL_DEBUG", "INFO"};
constexpr Setting kDeviceNet{"NCCL_NET_PLUGIN", DEVICE_NET};
constexpr Call kSeveralChannels{.count = 100'003};

std::string log_of(const std::function<void()>& body) {
  testing::internal::CaptureStdout();
  body();
  return testing::internal::GetCapturedStdout();
}

// The ranks' first calls, on both lanes, must log `route`. Afterwards nothing stays mapped.
void expect_route(Job job, const emulator::Machine& machine, const std::string& route) {
  job.settings.push_back(kLogged);
  launch(emulated(job, machine), [&](Rank& me) {
    const auto exchange = [&] {
      me.comm = me.connect().comm;
      check(me, kSeveralChannels);
      check_group({{me, {.kind = Kind::send, .count = 50'001, .root = 1 - me.rank}},
                   {me, {.kind = Kind::recv, .count = 50'001, .root = 1 - me.rank}}});
      me.destroy();
    };
    EXPECT_THAT(log_of(exchange), HasSubstr(route));
    const auto is_clear = [] {
      const emulator::Holdings held = control().holdings();
      return held.pins + held.openings + held.events == 0;
    };
    EXPECT_TRUE(eventually(is_clear)) << control().holdings();
  });
}

TEST(Routes, BetweenProcessesAreIpcHandlesOrElsePinnedMemory) {
  expect_route({}, {}, "through IPC handles");
  expect_route({}, {.devices = 1, .has_peer_access = false}, "through IPC handles");
  expect_route({}, {.has_peer_access = false}, "through pinned memory");
  expect_route({}, {.has_ipc = false}, "through pinned memory");
}

TEST(Routes, KeepOtherDevicesOutOfAnInsularGpu) {
  expect_route({}, {.is_insular = true}, "through pinned memory");
  expect_route({}, {.devices = 1, .is_insular = true}, "through IPC handles");
  expect_route({.route = Route::mixed, .settings = {kDeviceNet}}, {.is_insular = true},
               "staged through the host");
}

TEST(Routes, FallBackOnBothRanksWhenOneCannotOrWillNot) {
  const auto cannot = [](int rank) {
    if (rank == 1) control().inject({.entry = "open_memory", .times = 2});
  };
  const auto will_not = [](int rank) { setenv("NCCL_P2P_DISABLE", rank == 0 ? "1" : "0", 1); };
  expect_route({.prepare = cannot}, {}, "through pinned memory");
  expect_route({.prepare = will_not}, {}, "through pinned memory");
}

TEST(Routes, WithinAProcessAreDirectPointersOrElsePinnedMemory) {
  const auto expect = [](const std::vector<int>& devices, bool has_peer_access, const char* route) {
    const auto body = [&] {
      EXPECT_THAT(log_of([&] { LocalRanks(devices).check(kSeveralChannels); }), HasSubstr(route));
    };
    run_in_one_process(body, {.has_peer_access = has_peer_access}, {kLogged});
  };
  expect({0, 1}, true, "through direct pointers");
  expect({1, 1}, false, "through direct pointers");
  expect({0, 1}, false, "through pinned memory");
}

TEST(Routes, OverANetAreStagedUnlessThePluginTakesDeviceMemory) {
  expect_route({.route = Route::mixed}, {}, "staged through the host");
  expect_route({.route = Route::mixed, .settings = {kDeviceNet}}, {}, "registered directly");
  const auto only_rank_1 = [](int rank) { setenv("NCCL_NET_GDR_LEVEL", rank == 0 ? "LOC" : "SYS", 1); };
  run(emulated({.route = Route::mixed, .settings = {kDeviceNet}, .prepare = only_rank_1}), [](Rank& me) {
    check(me, kSeveralChannels);
    const auto* flushes = static_cast<long*>(dlsym(dlopen(DEVICE_NET, RTLD_NOW), "device_net_flushes"));
    EXPECT_EQ(*flushes > 0, me.rank == 1);
  });
}

// A copied send is over when it is in the link, and a lent one only once it has been read.
TEST(RegisteredBuffers, AreReadInPlaceUntilTheyAreDeregistered) {
  for (const Hosting hosting : {Hosting::threads, Hosting::processes}) {
    run(emulated({.hosting = hosting}), [&](Rank& me) {
      constexpr size_t kCount = 16 << 10;
      const Stream stream;
      Array<int> data(me, std::vector<int>(kCount));
      const auto transfer = [&](int value, bool is_lent) {
        if (me.rank == 0) {
          data.write(std::vector(kCount, value));
          EXPECT_OK(ncclSend(data.data(), kCount, ncclInt32, 1, me.comm, stream.get()));
          EXPECT_EQ(stream.wait(is_lent ? 50 : -1), is_lent ? ncclTimeout : ncclSuccess);
        }
        me.meet();
        if (me.rank == 1) {
          EXPECT_OK(ncclRecv(data.data(), kCount, ncclInt32, 0, me.comm, stream.get()));
        }
        EXPECT_OK(stream.wait(me));
        EXPECT_TRUE(data.read() == std::vector(kCount, value));
      };
      transfer(1, false);
      void* handles[2] = {};
      if (me.rank == 0) {
        // Once another process has mapped it, this one copies the news to the device. When it begins to do so
        // for the second registration, it is done with the first.
        const uint64_t copies = control().calls("copy");
        for (void*& handle : handles)
          EXPECT_OK(ncclCommRegister(me.comm, data.data(), kCount * sizeof(int), &handle));
        EXPECT_TRUE(hosting == Hosting::threads ||
                    eventually([&] { return control().calls("copy") == copies + 2; }));
      }
      transfer(2, true);
      for (void* handle : handles) EXPECT_OK(ncclCommDeregister(me.comm, handle));
      transfer(3, false);
      EXPECT_TRUE(eventually([] { return control().holdings().openings <= 1; }));  // The link's.
      me.meet();  // A communicator that has ended withdraws nothing more.
    });
  }
}

TEST(RegisteredBuffers, StayMappedForCallsFromBeforeTheirDeregistration) {
  run(emulated(), [](Rank& me) {
    constexpr size_t kCount = 16 << 10;
    const Stream stream;
    const Array<int> data(me, std::vector<int>(kCount, me.rank == 0 ? 7 : 0));
    check(me, {.kind = me.rank == 0 ? Kind::send : Kind::recv, .root = 1 - me.rank});
    if (me.rank == 0) {
      const uint64_t copies = control().calls("copy");
      void* handles[2] = {};
      for (void*& handle : handles)
        EXPECT_OK(ncclCommRegister(me.comm, data.data(), kCount * sizeof(int), &handle));
      EXPECT_TRUE(eventually([&] { return control().calls("copy") == copies + 2; }));
      EXPECT_OK(ncclSend(data.data(), kCount, ncclInt32, 1, me.comm, stream.get()));
      for (void* handle : handles) EXPECT_OK(ncclCommDeregister(me.comm, handle));
      EXPECT_EQ(stream.wait(50), ncclTimeout);
      EXPECT_EQ(control().calls("copy"), copies + 2);
    }
    me.meet();
    if (me.rank == 1) {
      EXPECT_OK(ncclRecv(data.data(), kCount, ncclInt32, 0, me.comm, stream.get()));
    }
    EXPECT_OK(stream.wait(me));
    EXPECT_TRUE(data.read() == std::vector(kCount, 7));
    EXPECT_TRUE(eventually([] { return control().holdings().openings <= 1; }));  // The link's.
    me.meet();
  });
}

TEST(PinnedPages, AreKeptFromForkedChildren) {
  launch(emulated({.ranks = 1}), [](Rank& me) {
    const auto mappings_not_copied = [] {
      std::ifstream mappings("/proc/self/smaps");
      int count = 0;
      for (std::string word; mappings >> word;) count += word == "dc" ? 1 : 0;
      return count;
    };
    const int before = mappings_not_copied();
    me.comm = me.connect().comm;
    EXPECT_GT(mappings_not_copied(), before);
    me.destroy();
  });
}

}  // namespace
}  // namespace weft::test
