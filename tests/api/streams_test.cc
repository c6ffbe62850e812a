// Work in the background: streams and non-blocking communicators. Also the barrier.
#include <gtest/gtest.h>
#include <weft.h>

#include <atomic>
#include <list>
#include <thread>

#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

// Long enough for work that wrongly goes ahead to show. A right library passes with any value.
constexpr auto kWhile = 50ms;

// What only a host stream can do.
class HostStream : public Stream {
 public:
  ~HostStream() { EXPECT_OK(wait()); }  // The callbacks go first.

  weftStream_t get() const { return static_cast<weftStream_t>(Stream::get()); }

  void then(std::function<void(ncclResult_t)> callback) {
    const auto call = [](ncclResult_t result, void* function) {
      (*static_cast<decltype(callback)*>(function))(result);
    };
    EXPECT_OK(weftStreamAddCallback(get(), call, &callbacks_.emplace_back(std::move(callback))));
  }

  // Work queued after this does not start before release().
  void hold() {
    then([this](ncclResult_t) { EXPECT_TRUE(eventually([this] { return released_.load(); })); });
  }
  void release() { released_ = true; }

 private:
  std::list<std::function<void(ncclResult_t)>> callbacks_;
  std::atomic<bool> released_ = false;
};

ncclResult_t sum_in_place(int* value, const Member& member, const Stream& stream) {
  return ncclAllReduce(value, value, 1, ncclInt32, ncclSum, member.comm, stream.get());
}

// On a GPU, a link's first use waits for the peer also on a stream.
void link_up(const Member& member) {
  if (on_gpu()) check(member, {.kind = Kind::all_to_all});
}

TEST(Streams, RunEveryCollective) {
  for (const Route route : kRoutes) {
    run({.ranks = 3, .route = route}, [](Rank& me) {
      const Stream stream;
      std::list<Operation> operations;
      for (const size_t count : {0, 5, 100'003}) {
        for (const Call& call : every_collective(me.size, count)) {
          EXPECT_OK(operations.emplace_back(me, call).issue(stream.get())) << call;
        }
      }
      ASSERT_OK(stream.wait(me));
      for (const Operation& operation : operations) operation.verify();
    });
  }
}

TEST(OnHostStreams, RunCallsAndCallbacksInOrderOnTheirOwnThread) {
  for (const int ranks : {1, 2}) {
    run({.ranks = ranks}, [](Rank& me) {
      HostStream stream;
      const std::thread::id caller = std::this_thread::get_id();
      int value = 0;
      int expected = 0;
      stream.hold();
      for (int i = 0; i < 20; ++i) {
        stream.then([&](ncclResult_t result) {
          EXPECT_OK(result);
          EXPECT_NE(std::this_thread::get_id(), caller);
          ++value;
        });
        EXPECT_OK(sum_in_place(&value, me, stream));
        expected = (expected + 1) * me.size;
      }
      stream.release();
      ASSERT_OK(stream.wait());
      EXPECT_EQ(value, expected);
    });
  }
}

TEST(Streams, ATimedWaitLeavesTheWorkRunning) {
  run({}, [](Rank& me) {
    const Stream stream;
    Operation operation(me, {});
    link_up(me);
    EXPECT_OK(stream.wait(0));
    if (me.rank == 1) me.meet();
    EXPECT_OK(operation.issue(stream.get()));
    if (me.rank == 0) {
      EXPECT_EQ(stream.wait(0), ncclTimeout);
      EXPECT_EQ(stream.wait(30), ncclTimeout);
      me.meet();
    }
    ASSERT_OK(stream.wait(me.rank == 0 ? 60'000 : INT64_MAX));
    operation.verify();
  });
}

TEST(OnHostStreams, CopyTheTablesOfAlltoAllvAtTheCall) {
  run({}, [](Rank& me) {
    HostStream stream;
    const std::array<int, 2> sent{10 * me.rank, 10 * me.rank + 1};
    std::array<int, 2> received{};
    std::array<size_t, 2> counts{1, 1};
    std::array<size_t, 2> offsets{0, 1};
    stream.hold();
    EXPECT_OK(ncclAlltoAllv(sent.data(), counts.data(), offsets.data(), received.data(), counts.data(),
                            offsets.data(), ncclInt32, me.comm, stream.get()));
    counts = offsets = {};
    stream.release();
    ASSERT_OK(stream.wait());
    EXPECT_EQ(received, (std::array{me.rank, 10 + me.rank}));
  });
}

TEST(OnHostStreams, KeepACommunicatorsCollectivesInIssueOrder) {
  run({}, [](Rank& me) {
    Operation first(me, {.seed = 1});
    Operation second(me, {.seed = 2});
    Operation third(me, {.seed = 3});
    HostStream held;
    const HostStream unheld;
    held.hold();
    EXPECT_OK(first.issue(me.rank == 0 ? held.get() : nullptr));
    EXPECT_OK(second.issue(me.rank == 0 ? unheld.get() : nullptr));
    std::thread releaser([&] {
      std::this_thread::sleep_for(kWhile);
      held.release();
    });
    EXPECT_OK(third.issue());
    releaser.join();
    EXPECT_OK(held.wait());
    EXPECT_OK(unheld.wait());
    for (const Operation* operation : {&first, &second, &third}) operation->verify();
  });
}

TEST(Streams, OfDifferentCommunicatorsDoNotWaitForEachOther) {
  run({}, [](Rank& me) {
    const std::array<Member, 2> members{me, me.connect()};
    const std::array<Stream, 2> streams;
    const Array<int> values(me, {1, 10});
    for (const Member& member : members) link_up(member);
    for (const int i : {me.rank, 1 - me.rank})
      EXPECT_OK(sum_in_place(values.data() + i, members[i], streams[i]));
    for (const int i : {0, 1}) EXPECT_OK(streams[i].wait(members[i]));
    EXPECT_EQ(values.read(), (std::vector{2, 20}));
    EXPECT_OK(ncclCommDestroy(members[1].comm));
  });
}

TEST(OnHostStreams, AGroupOverSeveralIsOrderedOnEach) {
  run({}, [](Rank& me) {
    const int peer = 1 - me.rank;
    std::array<HostStream, 2> streams;
    std::vector<int> sent(500'000);
    std::vector<int> received(sent.size());
    int last_seen = -1;
    streams[0].hold();
    streams[0].then([&](ncclResult_t) { sent.assign(sent.size(), 7 + me.rank); });
    EXPECT_OK(ncclGroupStart());
    EXPECT_OK(ncclSend(sent.data(), sent.size(), ncclInt32, peer, me.comm, streams[0].get()));
    EXPECT_OK(ncclRecv(received.data(), received.size(), ncclInt32, peer, me.comm, streams[1].get()));
    EXPECT_OK(ncclGroupEnd());
    streams[1].then([&](ncclResult_t) { last_seen = received.back(); });
    std::this_thread::sleep_for(kWhile);
    streams[0].release();
    for (const HostStream& stream : streams) EXPECT_OK(stream.wait());
    EXPECT_EQ(last_seen, 7 + peer);
    EXPECT_TRUE(received == std::vector<int>(received.size(), 7 + peer));
  });
}

TEST(Streams, AreDrainedByTheirDestroyAndByTheCommunicatorsEnd) {
  run({}, [](Rank& me) {
    Operation operation(me, {});
    const auto issue_late_on_rank_1 = [&](const Stream& stream, uint64_t seed) {
      operation.reseed(seed);
      if (me.rank == 1) std::this_thread::sleep_for(kWhile);
      EXPECT_OK(operation.issue(stream.get()));
    };
    issue_late_on_rank_1(Stream(), 1);
    operation.verify();

    const Stream stream;
    issue_late_on_rank_1(stream, 2);
    EXPECT_OK(me.rank == 0 ? ncclCommFinalize(me.comm) : stream.wait());
    operation.verify();
    me.destroy();

    me.comm = me.connect().comm;
    const Array<int> value(me, {1});
    if (me.rank == 1) std::this_thread::sleep_for(kWhile);
    EXPECT_OK(sum_in_place(value.data(), me, stream));
    me.destroy();
    EXPECT_EQ(value.read()[0], 2);
    EXPECT_OK(stream.wait());
  });
}

TEST(OnHostStreams, ReportAnErrorOnceToACallbackAndToAWait) {
  run({.killed = {1}}, [](Rank& me) {
    HostStream stream;
    int value = 1;
    std::vector<ncclResult_t> seen;
    if (me.rank == 0) {
      EXPECT_OK(sum_in_place(&value, me, stream));
      for (int i = 0; i < 2; ++i) stream.then([&](ncclResult_t result) { seen.push_back(result); });
    }
    me.meet();
    if (me.rank == 1) me.die();
    EXPECT_ERROR(stream.wait(), ncclRemoteError, "rank 1");
    EXPECT_EQ(seen, (std::vector{ncclRemoteError, ncclSuccess}));
    EXPECT_OK(stream.wait());
    me.abort();
  });
}

TEST(Streams, AbortEndsRunningAndQueuedWork) {
  run({}, [](Rank& me) {
    link_up(me);
    me.meet();
    if (me.rank == 0) {
      const Array<int> value(me, {1});
      const Stream stream;
      for (int i = 0; i < 3; ++i) EXPECT_OK(sum_in_place(value.data(), me, stream));
      EXPECT_EQ(stream.wait(30), ncclTimeout);
      const Member aborted = me;
      me.abort();
      EXPECT_TRUE(failed(stream.wait(aborted)));
    }
    me.meet();
    me.abort();
  });
}

TEST(OnHostStreams, ThatAreUnknownOrDestroyedAreRefused) {
  run({}, [](Rank& me) {
    weftStream_t destroyed = HostStream().get();
    const HostStream successor;
    int not_a_stream = 0;
    for (weftStream_t stream : {destroyed, reinterpret_cast<weftStream_t>(&not_a_stream)}) {
      EXPECT_ERROR(Operation(me, {}).issue(stream), ncclInvalidArgument, "stream");
      EXPECT_ERROR(weftBarrier(me.comm, stream), ncclInvalidArgument, "stream");
      EXPECT_ERROR(weftStreamSynchronize(stream, 0), ncclInvalidArgument, "stream");
      EXPECT_ERROR(weftStreamAddCallback(
                       stream, [](ncclResult_t, void*) {}, nullptr),
                   ncclInvalidArgument, "stream");
      EXPECT_ERROR(weftStreamDestroy(stream), ncclInvalidArgument, "stream");
    }
    EXPECT_ERROR(weftStreamCreate(nullptr), ncclInvalidArgument, "stream", "NULL");
    EXPECT_ERROR(weftStreamAddCallback(successor.get(), nullptr, nullptr), ncclInvalidArgument, "callback",
                 "NULL");
    check(me);
  });
}

TEST(Barrier, HoldsEveryRankUntilTheLastArrives) {
  for (const Route route : kRoutes) {
    run({.ranks = 5, .route = route}, [](Rank& me) {
      const Stream stream;
      link_up(me);
      for (int last = 0; last < me.size; ++last) {
        if (me.rank == last) me.meet();
        EXPECT_OK(weftBarrier(me.comm, stream.get()));
        if (me.rank != last) {
          EXPECT_EQ(stream.wait(20), ncclTimeout);
          me.meet();
        }
        EXPECT_OK(stream.wait(me));
        EXPECT_OK(finish(weftBarrier(me.comm, usual_stream(me)), me));
      }
    });
  }
  run({.ranks = 1}, [](Rank& me) { EXPECT_OK(finish(weftBarrier(me.comm, usual_stream(me)), me)); });
}

ncclResult_t start_init(Rank& me, const ncclUniqueId& id, int blocking = 0) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = blocking;
  return ncclCommInitRankConfig(&me.comm, me.size, id, me.rank, &config);
}

// Rank 1 makes the call only after rank 0 is back from it.
void expect_not_to_block(Rank& me, const std::function<ncclResult_t()>& call) {
  if (me.rank == 1) me.meet();
  const ncclResult_t result = call();
  if (me.rank == 0) {
    EXPECT_EQ(result, ncclInProgress);
    EXPECT_EQ(state_of(me.comm), ncclInProgress);
    me.meet();
  }
  EXPECT_OK(settle(result, me.comm));
}

TEST(NonBlocking, InitAndCallsReturnBeforeThePeerArrives) {
  for (const Route route : {Route::shared_memory, Route::sockets}) {
    launch({.route = route}, [](Rank& me) {
      const ncclUniqueId id = me.share_id();
      expect_not_to_block(me, [&] { return start_init(me, id); });
      Operation alone(me, {.seed = 1});
      expect_not_to_block(me, [&] { return alone.issue(); });
      alone.verify();
      Operation grouped(me, {.seed = 2});
      if (on_gpu()) {  // With its links made, a call only enqueues.
        EXPECT_OK(issue_group({&grouped}));
      } else {
        expect_not_to_block(me, [&] { return issue_group({&grouped}); });
      }
      grouped.verify();

      for (Call call : every_collective(me.size, 100'003)) {
        call.op = ncclSum;  // The driver would destroy its own operator while the call is in progress.
        Operation operation(me, call);
        EXPECT_OK(settle(operation.issue(), me.comm)) << call;
        operation.verify();
      }
      EXPECT_OK(settle(ncclCommFinalize(me.comm), me.comm));
      me.destroy();
    });
  }
}

TEST(NonBlocking, TheEnvironmentOverridesTheConfig) {
  launch({.settings = {{"NCCL_COMM_BLOCKING", "0"}}}, [](Rank& me) {
    const ncclUniqueId id = me.share_id();
    expect_not_to_block(me, [&] { return start_init(me, id, 1); });
    me.destroy();
  });
}

TEST(NonBlocking, AbortEndsAnInitThatIsStuck) {
  launch({}, [](Rank& me) {
    const ncclUniqueId id = me.share_id();
    if (me.rank == 1) return;
    ASSERT_EQ(start_init(me, id), ncclInProgress);
    EXPECT_ERROR(Operation(me, {}).issue(), ncclInvalidArgument);
    std::thread aborter([comm = me.comm] {
      std::this_thread::sleep_for(kWhile);
      EXPECT_OK(ncclCommAbort(comm));
    });
    EXPECT_TRUE(failed(settle(ncclInProgress, me.comm)));
    aborter.join();
  });
}

TEST(NonBlocking, AFailureBecomesTheState) {
  launch({.killed = {1}}, [](Rank& me) {
    const ncclResult_t started = start_init(me, me.share_id());
    ASSERT_OK(settle(started, me.comm));
    me.meet();
    if (me.rank == 1) me.die();
    Operation operation(me, {});
    EXPECT_EQ(settle(operation.issue(), me.comm), ncclRemoteError);
    EXPECT_EQ(state_of(me.comm), ncclRemoteError);
    me.abort();
  });
}

}  // namespace
}  // namespace weft::test
