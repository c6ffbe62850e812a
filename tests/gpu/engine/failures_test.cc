// Bad input, a runtime that fails, and what is left afterwards.
#include "gpu/engine/emulated.h"

namespace weft::test {
namespace {

ncclResult_t join(Rank& me) { return ncclCommInitRank(&me.comm, me.size, me.share_id(), me.rank); }

// The device of a new communicator, which is ended again.
int device_of_new_communicator(Rank& me) {
  int device = -2;
  EXPECT_OK(join(me));
  EXPECT_OK(ncclCommCuDevice(me.comm, &device));
  me.destroy();
  return device;
}

TEST(Init, NamesWhatOneRankLacksToAllAndNeverFallsBack) {
  const std::pair<emulator::Machine, const char*> causes[] = {{{.has_driver = false}, "no driver"},
                                                              {{.devices = 0}, "no device"},
                                                              {{.has_kernel = false}, "no kernel"},
                                                              {{.memory_bytes = 64 << 10}, "out of memory"}};
  launch(emulated(), [&](Rank& me) {
    for (const auto& [machine, cause] : causes) {
      if (me.rank == 1) control().configure(machine);
      EXPECT_ERROR(join(me), ncclUnhandledCudaError, "rank 1", "hip", cause);
      EXPECT_EQ(me.comm, nullptr);
    }
    control().configure({});
    expect_holdings_to_return_to({});
    EXPECT_EQ(device_of_new_communicator(me), me.rank);
  });
}

// The library is copied to where it has no modules beside it.
TEST(Init, NamesAMissingModule) {
  run_alone([] {
    const auto folder = std::filesystem::path(testing::TempDir()) / ("weft-" + std::to_string(getpid()));
    const std::filesystem::path original = WEFT_LIBRARY;
    create_directories(folder / "weft");
    copy(original, folder / "libmoved.so");
    copy(original.parent_path() / "weft/libnccl-env-file.so", folder / "weft");
    void* moved = dlopen((folder / "libmoved.so").c_str(), RTLD_NOW);
    ASSERT_NE(moved, nullptr) << dlerror();
    unsetenv("WEFT_PLUGIN_PATH");
    setenv("WEFT_DEVICE", "cuda", 1);
    ncclComm_t comm = nullptr;
    EXPECT_EQ(
        reinterpret_cast<decltype(&ncclCommInitAll)>(dlsym(moved, "ncclCommInitAll"))(&comm, 1, nullptr),
        ncclInvalidUsage);
    EXPECT_THAT(reinterpret_cast<decltype(&ncclGetLastError)>(dlsym(moved, "ncclGetLastError"))(nullptr),
                HasSubstr("no such file: libweft-gpu-cuda.so"));
    remove_all(folder);
  });
}

TEST(Init, RefusesRanksOnDifferentKindsOfDevice) {
  launch(emulated(), [](Rank& me) {
    if (me.rank == 1) setenv("WEFT_DEVICE", "host", 1);
    EXPECT_ERROR(join(me), ncclInvalidUsage, "WEFT_DEVICE=hip", "WEFT_DEVICE=host");
  });
}

TEST(Init, RefusesDevicesThatDoNotExistAndTooManyRanks) {
  run_in_one_process([] {
    setenv("WEFT_INIT_TIMEOUT", "1", 1);  // A refusal waits for the other ranks, to tell them too.
    ncclComm_t comms[5] = {};
    const int devices[] = {0, 7};
    EXPECT_ERROR(ncclCommInitAll(comms, 2, devices), ncclInvalidArgument, "hip device 7", "4");
    EXPECT_ERROR(ncclCommInitAll(comms, 5, nullptr), ncclInvalidArgument, "hip device 4");
    ncclUniqueId id;
    ASSERT_OK(ncclGetUniqueId(&id));
    EXPECT_ERROR(ncclCommInitRank(comms, 257, id, 0), ncclInvalidArgument, "257", "256");
    expect_holdings_to_return_to({});
  });
}

TEST(Init, TakesAGpuByItselfOnlyIfTheProgramHasItsRuntimeAndADevice) {
  launch(emulated({.ranks = 1, .settings = {{"WEFT_DEVICE", "auto"}}}), [](Rank& me) {
    set_device(2);
    EXPECT_EQ(device_of_new_communicator(me), -1);
    ASSERT_NE(dlopen(FAKE_RUNTIME, RTLD_NOW), nullptr);
    EXPECT_EQ(device_of_new_communicator(me), 2);
    control().configure({.devices = 0});
    EXPECT_EQ(device_of_new_communicator(me), -1);
  });
}

TEST(BadBuffers, AreNamedAndLeaveTheCommunicatorUsable) {
  run(emulated({.ranks = 1}), [](Rank& me) {
    const Array<int> good(me, {1});
    set_device(1);
    const Array<int> elsewhere({.device = 1}, {1});
    int on_host = 1;
    const size_t one = 1;
    const size_t zero = 0;
    const std::pair<int*, const char*> bad[] = {{&on_host, "host memory"},
                                                {elsewhere.data(), "hip device 1"}};
    for (const auto& [buffer, cause] : bad) {
      const auto refuses = [&, words = cause](ncclResult_t result, const char* argument) {
        return failed(result, ncclInvalidArgument, {argument, words, "hip device 0"});
      };
      void* handle = nullptr;
      ncclRedOp_t op{};
      EXPECT_TRUE(refuses(ncclAllGather(buffer, good.data(), 1, ncclInt32, me.comm, nullptr), "sendbuff"));
      EXPECT_TRUE(
          refuses(ncclReduce(good.data(), buffer, 1, ncclInt32, ncclSum, 0, me.comm, nullptr), "recvbuff"));
      EXPECT_TRUE(
          refuses(ncclAlltoAllv(good.data(), &one, &zero, buffer, &one, &zero, ncclInt32, me.comm, nullptr),
                  "recvbuff"));
      EXPECT_TRUE(refuses(ncclCommRegister(me.comm, buffer, 4, &handle), "buff"));
      EXPECT_TRUE(
          refuses(ncclRedOpCreatePreMulSum(&op, buffer, ncclInt32, ncclScalarDevice, me.comm), "scalar"));
      EXPECT_OK(ncclAllGather(buffer, buffer, 0, ncclInt32, me.comm, nullptr));
    }
    weftStream_t host_stream = nullptr;
    ASSERT_OK(weftStreamCreate(&host_stream));
    EXPECT_ERROR(weftBarrier(me.comm, host_stream), ncclInvalidArgument, "weftStreamCreate");
    EXPECT_OK(weftStreamDestroy(host_stream));
    check(me);
  });
}

TEST(ExhaustedMemory, FailsAnAllocationAloneAndALinkOnAllRanks) {
  run(emulated(), [](Rank& me) {
    void* memory = nullptr;
    EXPECT_ERROR(ncclMemAlloc(&memory, size_t{1} << 40), ncclUnhandledCudaError, "out of memory",
                 "1099511627776");
    Operation operation(me, {});
    if (me.rank == 1) control().inject({.entry = "allocate", .result = gpu::Result::out_of_memory});
    me.meet();
    EXPECT_ERROR(operation.issue(), me.rank == 1 ? ncclUnhandledCudaError : ncclRemoteError, "out of memory");
  });
}

// Two ranks from init to destroy, with every call that they make of the runtime on the way.
class LifeCycle {
 public:
  ncclResult_t run() {
    ncclComm_t comms[2] = {};
    ncclResult_t result = ncclCommInitAll(comms, 2, nullptr);
    for (int round = 0; round < 2 && result == ncclSuccess; ++round) {
      ncclGroupStart();
      for (const int rank : {0, 1}) {
        const int* data = values_[rank].data();
        ncclAllReduce(data, values_[rank].data() + 1, 1, ncclInt32, ncclSum, comms[rank],
                      streams_[rank].get());
        weftBarrier(comms[rank], nullptr);
      }
      result = ncclGroupEnd();
    }
    for (ncclComm_t comm : comms) {
      if (result == ncclSuccess) result = ncclCommFinalize(comm);
    }
    for (ncclComm_t comm : comms) EXPECT_OK(ncclCommDestroy(comm));
    return result;
  }

  // And clears it.
  int sum() {
    const int found = values_[0].read()[1];
    values_[0].write({1, 0});
    return found;
  }

 private:
  Array<int> values_[2] = {{{.device = 0}, {1, 0}}, {{.device = 1}, {2, 0}}};
  Stream streams_[2] = {Stream(0), Stream(1)};
};

TEST(AFailingRuntime, GivesTheRightResultOrItsCauseAndLeaksNothing) {
  const auto body = [] {
    set_device(1);
    LifeCycle life;
    const emulator::Holdings before = control().holdings();
    for (const char* entry :
         {"device_count", "prepare", "allocate", "pin", "copy", "enable_peer", "locate", "capture_of",
          "create_event", "record_event", "wait_event", "launch", "query_event"}) {
      uint64_t strikes = 0;
      // The second device repeats the first one's calls, so later ones are sampled.
      for (uint64_t after = 0; after < 16; after += 1 + after / 3) {
        SCOPED_TRACE(testing::Message() << entry << " after " << after);
        control().inject({.entry = entry, .after = after});
        const ncclResult_t result = life.run();
        expect_holdings_to_return_to(before);
        const bool struck = control().injected() > 0;
        control().inject({.times = 0});
        const int sum = life.sum();
        EXPECT_TRUE(result == ncclSuccess
                        ? sum == 3
                        : std::string(ncclGetLastError(nullptr)).find("injected") != std::string::npos)
            << ncclGetLastError(nullptr);
        if (!struck) break;
        ++strikes;
      }
      EXPECT_GT(strikes, 0U) << entry;
    }
  };
  run_in_one_process(body, {.resident_blocks = 2}, {{"NCCL_BUFFSIZE", "4K"}});
}

TEST(AFailingRuntime, DoesNotStopTheRestOfATeardown) {
  run_in_one_process([] {
    set_device(1);
    LifeCycle life;
    emulator::Holdings expected = control().holdings();
    const std::pair<const char*, int64_t*> releases[] = {
        {"release", &expected.allocations}, {"unpin", &expected.pins}, {"destroy_event", &expected.events}};
    for (const auto& [entry, left] : releases) {
      control().inject({.entry = entry});
      testing::internal::CaptureStderr();
      EXPECT_OK(life.run());
      ++*left;
      expect_holdings_to_return_to(expected);
      EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr(entry));
    }
  });
}

TEST(ADeviceThatFails, ShowsInTheStateOfEveryRank) {
  run(emulated(), [](Rank& me) {
    check(me);
    me.meet();
    if (me.rank == 0) control().inject({.entry = "query_event"});
    EXPECT_TRUE(eventually([&] { return state_of(me.comm) != ncclSuccess; }));
    EXPECT_ERROR(state_of(me.comm), me.rank == 0 ? ncclUnhandledCudaError : ncclRemoteError,
                 "complete a kernel");
  });
}

TEST(Abort, ReturnsWhileItsKernelIsQueuedAndFreesTheMemoryAfterIt) {
  launch(emulated(), [](Rank& me) {
    const Stream stream;
    const Array<int> value(me, {1});
    const emulator::Holdings before = control().holdings();
    me.comm = me.connect().comm;
    if (me.rank == 0) {
      control().hold(me.device, stream.get());
      EXPECT_OK(ncclAllReduce(value.data(), value.data(), 1, ncclInt32, ncclSum, me.comm, stream.get()));
      const int64_t in_use = control().holdings().allocations;
      me.abort();
      EXPECT_EQ(control().holdings().allocations, in_use);
      control().let_go(me.device, stream.get());
      stream.wait();
      expect_holdings_to_return_to(before);
    } else {
      EXPECT_TRUE(eventually([&] { return state_of(me.comm) != ncclSuccess; }));
      EXPECT_ERROR(state_of(me.comm), ncclRemoteError, "rank 0", "aborted");
    }
    me.meet();
    if (me.rank == 1) me.destroy();
  });
}

TEST(AReplayedGraph, EndsWhenItsPeerHasLeft) {
  run(emulated(), [](Rank& me) {
    const Stream stream;
    void* graph = capture(me.device, stream, [&] { EXPECT_OK(weftBarrier(me.comm, stream.get())); });
    const auto replay = [&] {
      expect_done(runtime().replay(me.device, graph, stream.get()));
      return stream.wait(me);
    };
    for (int i = 0; i < 3; ++i) EXPECT_OK(replay());
    if (me.rank == 0) me.destroy();
    me.meet();
    if (me.rank == 1) {
      EXPECT_ERROR(replay(), ncclRemoteError, "rank 0", "destroyed", "collective 3");
    }
    expect_done(runtime().destroy_graph(me.device, graph));
  });
}

}  // namespace
}  // namespace weft::test
