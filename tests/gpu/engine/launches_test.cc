// How calls become launches: groups, streams and graphs.
#include "gpu/engine/emulated.h"

namespace weft::test {
namespace {

uint64_t launches_during(const std::function<void()>& body) {
  const uint64_t before = control().calls("launch");
  body();
  return control().calls("launch") - before;
}

TEST(Group, IsOneLaunchForEachDeviceWhateverItsStreamsAndCommunicators) {
  run_in_one_process([] {
    const LocalRanks three({0, 0, 1});
    const LocalRanks two({1, 0});
    std::list<Operation> operations;
    for (int rank = 0; rank < 3; ++rank) {
      for (const Call& call : every_collective(3, 501)) operations.emplace_back(three[rank], call);
      operations.emplace_back(three[rank], Call{.kind = Kind::recv, .root = (rank + 2) % 3});
      operations.emplace_back(three[rank], Call{.kind = Kind::send, .root = (rank + 1) % 3});
    }
    for (int rank = 0; rank < 2; ++rank) operations.emplace_back(two[rank], Call{.count = 30'000});
    const Stream streams[2][2] = {{Stream(0), Stream(0)}, {Stream(1), Stream(1)}};
    EXPECT_EQ(launches_during([&] {
                size_t turn = 0;
                ncclGroupStart();
                for (Operation& call : operations)
                  call.issue(streams[call.member().device][++turn % 2].get());
                EXPECT_OK(ncclGroupEnd());
              }),
              2U);
    for (const auto& of_device : streams) of_device[1].wait();
    for (const Operation& operation : operations) operation.verify();
  });
}

TEST(Group, RunsAfterAllItsStreamsAndBeforeWhatTheyGetNext) {
  for (const int held : {0, 1}) {
    run(emulated({.ranks = 1}), [&](Rank& me) {
      const Stream streams[2];
      Operation first(me, {});
      Operation second(me, {.kind = Kind::all_gather});
      const Bytes blank = first.output();
      control().hold(me.device, streams[held].get());
      ncclGroupStart();
      first.issue(streams[0].get());
      second.issue(streams[1].get());
      EXPECT_OK(ncclGroupEnd());
      EXPECT_EQ(streams[1 - held].wait(20), ncclTimeout);
      EXPECT_EQ(first.output(), blank);
      control().let_go(me.device, streams[held].get());
      EXPECT_OK(streams[1 - held].wait(me));
      first.verify();
      second.verify();
    });
  }
}

TEST(Group, CannotSpanTheHostAndAGpu) {
  run(emulated({.ranks = 1}), [](Rank& me) {
    setenv("WEFT_DEVICE", "host", 1);
    const Member on_host = me.connect();
    ncclGroupStart();
    weftBarrier(me.comm, nullptr);
    weftBarrier(on_host.comm, nullptr);
    EXPECT_ERROR(ncclGroupEnd(), ncclInvalidUsage, "host", "GPUs");
    EXPECT_OK(weftBarrier(on_host.comm, nullptr));
    EXPECT_OK(ncclCommDestroy(on_host.comm));
    check(me);
  });
}

TEST(Calls, ReturnAtOnceAndKeepTheirOrderAcrossStreams) {
  run(emulated(), [](Rank& me) {
    const Stream earlier;
    const Stream later;
    const Array<int> value(me, {me.rank + 1});
    const auto reduce = [&](ncclRedOp_t op, const Stream& stream) {
      EXPECT_OK(ncclAllReduce(value.data(), value.data(), 1, ncclInt32, op, me.comm, stream.get()));
    };
    control().hold(me.device, earlier.get());
    reduce(ncclProd, earlier);  // Even the first use of a link does not wait for the device.
    reduce(ncclSum, later);
    EXPECT_EQ(later.wait(20), ncclTimeout);
    me.meet();
    control().let_go(me.device, earlier.get());
    EXPECT_OK(later.wait(me));
    EXPECT_EQ(value.read()[0], 4);
  });
}

TEST(Calls, TakeNothingMoreFromTheRuntimeOnceWarm) {
  run(emulated(), [](Rank& me) {
    const auto slow_calls = [] {
      uint64_t calls = 0;
      for (const char* entry : {"prepare", "allocate", "release", "pin", "unpin", "copy", "create_event"})
        calls += control().calls(entry);
      return calls;
    };
    const Stream stream;
    Operation plain(me, {});
    Operation uneven(me, {.kind = Kind::all_to_all_v});
    const auto rounds = [&] {
      for (int round = 0; round < 4; ++round) {
        for (Operation* operation : {&plain, &uneven}) {
          EXPECT_OK(operation->issue(stream.get()));
          EXPECT_OK(stream.wait(me));
        }
      }
    };
    rounds();
    const uint64_t before = slow_calls();
    rounds();
    EXPECT_EQ(slow_calls(), before);
  });
}

TEST(Calls, LeaveTheCurrentDeviceAsItWas) {
  run_in_one_process([] {
    set_device(3);
    {
      const LocalRanks ranks({2, 1});
      int device = -1;
      EXPECT_OK(ncclCommCuDevice(ranks[0].comm, &device));
      EXPECT_EQ(device, 2);
      ncclGroupStart();
      for (const int rank : {0, 1}) weftBarrier(ranks[rank].comm, nullptr);
      EXPECT_OK(ncclGroupEnd());
    }
    void* memory = nullptr;
    gpu::PointerInfo where{};
    ASSERT_OK(ncclMemAlloc(&memory, 100));
    expect_done(runtime().locate(memory, &where));
    EXPECT_EQ(where.device, 3);
    EXPECT_OK(ncclMemFree(memory));
    EXPECT_EQ(current_device(), 3);
  });
}

TEST(Calls, OfANonBlockingCommunicatorQueueBehindALinkThatIsBeingMade) {
  launch(emulated({.settings = {{"NCCL_COMM_BLOCKING", "0"}}}), [](Rank& me) {
    const ncclResult_t begun = ncclCommInitRank(&me.comm, me.size, me.share_id(), me.rank);
    ASSERT_OK(settle(begun, me.comm));
    const Stream stream;
    std::list<Operation> operations;
    for (const uint64_t seed : {0, 2, 4}) operations.emplace_back(me, Call{.seed = seed});
    if (me.rank == 1) me.meet();
    const ncclResult_t first = operations.front().issue(stream.get());
    EXPECT_TRUE(first == ncclInProgress || me.rank == 1);  // Whose link may be ready.
    EXPECT_OK(settle(std::next(operations.begin())->issue(stream.get()), me.comm));
    if (me.rank == 0) me.meet();  // The link was made without a call by the peer.
    EXPECT_EQ(operations.back().issue(stream.get()), ncclSuccess);
    EXPECT_OK(stream.wait(me));
    for (const Operation& operation : operations) operation.verify();
    me.destroy();
  });
}

TEST(Calls, OfANonBlockingCommunicatorGoToTheCallersOwnPerThreadStream) {
  launch(emulated({.settings = {{"NCCL_COMM_BLOCKING", "0"}}}), [](Rank& me) {
    const ncclResult_t begun = ncclCommInitRank(&me.comm, me.size, me.share_id(), me.rank);
    ASSERT_OK(settle(begun, me.comm));
    void* const per_thread = reinterpret_cast<void*>(2);
    const Stream stream;
    Operation handed_over(me, {});
    Operation own(me, {.kind = Kind::all_gather});
    handed_over.issue(stream.get());
    EXPECT_EQ(own.issue(per_thread), ncclSuccess);
    expect_done(runtime().synchronize(me.device, per_thread));
    handed_over.verify();
    own.verify();
    me.destroy();
  });
}

TEST(Graphs, ReadADeviceScalarAtEachReplay) {
  run(emulated(), [](Rank& me) {
    const Stream stream;
    Array<float> scalar(me, {0});
    const Array<float> input(me, {1, 2});
    const Array<float> output(me, {0, 0});
    ncclRedOp_t op{};
    ASSERT_OK(ncclRedOpCreatePreMulSum(&op, scalar.data(), ncclFloat32, ncclScalarDevice, me.comm));
    void* graph = capture(me.device, stream, [&] {
      EXPECT_OK(ncclAllReduce(input.data(), output.data(), 2, ncclFloat32, op, me.comm, stream.get()));
    });
    EXPECT_OK(ncclRedOpDestroy(op, me.comm));
    for (const float factor : {1.0F, 5.0F}) {
      scalar.write({factor * static_cast<float>(me.rank + 1)});
      expect_done(runtime().replay(me.device, graph, stream.get()));
      EXPECT_OK(stream.wait(me));
      EXPECT_THAT(output.read(), testing::ElementsAre(3 * factor, 6 * factor));
    }
    expect_done(runtime().destroy_graph(me.device, graph));
  });
}

TEST(Graphs, KeepTheOrderOfCallsOnForkedStreams) {
  run(emulated(), [](Rank& me) {
    const Stream origin;
    const Stream fork;
    Array<int> value(me, {0});
    gpu::Event event = nullptr;
    expect_done(runtime().create_event(me.device, &event));
    const auto tie = [&](const Stream& from, const Stream& to) {
      expect_done(runtime().record_event(me.device, event, from.get()));
      expect_done(runtime().wait_event(me.device, to.get(), event));
    };
    const auto reduce = [&](ncclRedOp_t op, const Stream& stream) {
      EXPECT_OK(ncclAllReduce(value.data(), value.data(), 1, ncclInt32, op, me.comm, stream.get()));
    };
    void* graph = capture(me.device, origin, [&] {
      tie(origin, fork);
      reduce(ncclProd, fork);
      reduce(ncclSum, origin);
      ncclGroupStart();
      reduce(ncclProd, fork);
      reduce(ncclSum, origin);
      EXPECT_OK(ncclGroupEnd());
      tie(fork, origin);
    });
    for (int replay = 0; replay < 3; ++replay) {
      value.write({me.rank + 1});
      expect_done(runtime().replay(me.device, graph, origin.get()));
      EXPECT_OK(origin.wait(me));
      EXPECT_EQ(value.read()[0], 32);
    }
    expect_done(runtime().destroy_graph(me.device, graph));
  });
}

TEST(Graphs, CannotTakePartOfACommunicatorsGroup) {
  run(emulated({.ranks = 1}), [](Rank& me) {
    const Stream captured;
    const Stream other;
    void* graph = capture(me.device, captured, [&] {
      ncclGroupStart();
      weftBarrier(me.comm, captured.get());
      weftBarrier(me.comm, other.get());
      EXPECT_ERROR(ncclGroupEnd(), ncclInvalidUsage, "capture");
    });
    expect_done(runtime().destroy_graph(me.device, graph));
    check(me);
  });
}

TEST(Graphs, KeepTheMemoryOfACommunicatorThatHasEnded) {
  launch(emulated({.ranks = 1}), [](Rank& me) {
    const Stream stream;
    const Array<int> values(me, {7, 0});
    const emulator::Holdings before = control().holdings();
    me.comm = me.connect().comm;
    void* graph = capture(me.device, stream, [&] {
      const size_t zero = 0;
      const size_t one = 1;
      EXPECT_OK(ncclAlltoAllv(values.data(), &one, &zero, values.data(), &one, &one, ncclInt32, me.comm,
                              stream.get()));
    });
    me.destroy();
    expect_done(runtime().replay(me.device, graph, stream.get()));  // The emulator checks every pointer.
    stream.wait();
    expect_done(runtime().destroy_graph(me.device, graph));
    expect_holdings_to_return_to(before);
  });
}

}  // namespace
}  // namespace weft::test
