// What only a GPU has: graphs, a default stream, and memory that it cannot reach. These need no control over
// the runtime, so they run on real devices too.
#include <gtest/gtest.h>
#include <weft.h>

#include <list>

#include "api/window.h"
#include "support/driver.h"
#include "support/results.h"

namespace weft::test {
namespace {

class Graph {
 public:
  Graph(const Member& member, const Stream& stream, const std::function<void()>& body)
      : device_(member.device), stream_(stream.get()) {
    expect_done(runtime().begin_capture(device_, stream_));
    body();
    expect_done(runtime().end_capture(device_, stream_, &graph_));
  }
  Graph(const Graph&) = delete;
  ~Graph() { expect_done(runtime().destroy_graph(device_, graph_)); }

  void replay() const { expect_done(runtime().replay(device_, graph_, stream_)); }

 private:
  int device_;
  void* stream_;
  void* graph_ = nullptr;
};

TEST(OnGpu, AGraphOfEveryCollectiveIsReplayedBetweenOtherCalls) {
  const auto body = [](Rank& me) {
    const Stream stream;
    std::list<Operation> operations;
    for (const Call& call : every_collective(me.size, 3001)) operations.emplace_back(me, call);
    const Graph graph(me, stream, [&] {
      for (Operation& operation : operations) EXPECT_OK(operation.issue(stream.get()));
    });
    for (const uint64_t seed : {2, 4, 6}) {
      for (Operation& operation : operations) operation.reseed(seed);
      graph.replay();
      ASSERT_OK(stream.wait(me));
      for (const Operation& operation : operations) operation.verify();
      check(me, {.seed = seed});
    }
  };
  run({.ranks = 3, .hosting = Hosting::threads}, body);
  run({.ranks = 3, .route = Route::mixed}, body);
}

TEST(OnGpu, AGraphOfPutsAndCollectivesOutlastsASuspension) {
  run({.ranks = 3, .route = Route::mixed}, [](Rank& me) {
    const Stream stream;
    const Window window(me, 1);
    Array value(me, std::vector{0});
    Operation barrier(me, {.count = 20'000});
    const int before = (me.rank + 2) % 3;
    const Graph graph(me, stream, [&] {
      EXPECT_OK(barrier.issue(stream.get()));
      EXPECT_OK(window.put(value.data(), 1, (me.rank + 1) % 3, 0, stream.get()));
      EXPECT_OK(issue_wait(me, before, 1, stream.get()));
    });
    for (const int round : {10, 20, 30}) {
      value.write({round + me.rank});
      barrier.reseed(round);
      graph.replay();
      ASSERT_OK(stream.wait(me));
      barrier.verify();
      EXPECT_EQ(window.read(), std::vector{round + before});
      ASSERT_OK(ncclCommSuspend(me.comm, NCCL_SUSPEND_MEM));
      ASSERT_OK(ncclCommResume(me.comm));
    }
  });
}

TEST(OnGpu, TheDefaultStreamOrdersCallsWithTheProgramsCopies) {
  run({}, [](Rank& me) {
    constexpr size_t kCount = 5003;
    const Array input(me, std::vector(kCount, me.rank + 1));
    const Array data(me, std::vector<int>(kCount));
    const auto copy = [&](int* to, const int* from) {
      expect_done(runtime().enqueue_copy(me.device, nullptr, to, from, kCount * sizeof(int)));
    };
    for (int round = 0; round < 4; ++round) {
      copy(data.data(), input.data());
      EXPECT_OK(ncclAllReduce(data.data(), data.data(), kCount, ncclInt32, ncclSum, me.comm, nullptr));
      copy(input.data(), data.data());
    }
    expect_done(runtime().synchronize(me.device, nullptr));
    EXPECT_TRUE(input.read() == std::vector(kCount, 24));
  });
}

TEST(OnGpu, ABufferThatTheDeviceCannotReachIsRefused) {
  run({.hosting = Hosting::threads}, [](Rank& me) {
    const Array<float> reachable(me, {1});
    float unreachable = 1;
    if (me.rank == 0) {
      EXPECT_ERROR(
          ncclAllReduce(&unreachable, reachable.data(), 1, ncclFloat32, ncclSum, me.comm, usual_stream(me)),
          ncclInvalidArgument, "sendbuff", "host");
    }
    check(me);
  });
}

}  // namespace
}  // namespace weft::test
