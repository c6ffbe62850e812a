// The emulator is only of use if it waits, and refuses, where a real runtime does.
#include "gpu/emulator/emulator.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>

namespace weft::test::emulator {
namespace {

using namespace std::chrono_literals;
using gpu::Memory, gpu::Result;
using testing::HasSubstr;

void ok(Result result) { EXPECT_EQ(result, Result::success) << module().last_error(); }

void refused(Result result, const char* reason) {
  EXPECT_NE(result, Result::success);
  EXPECT_THAT(module().last_error(), HasSubstr(reason));
}

class Emulator : public testing::Test {
 protected:
  void SetUp() override {
    control().configure({});
    gpu::DeviceInfo info{};
    for (const int device : {0, 1}) ok(gpu.prepare(device, &info));
    for (gpu::Stream* stream : {&first, &second}) ok(gpu.create_stream(0, stream));
    ok(gpu.create_event(0, &event));
    words = make<int>(Memory::device, 4);
    words[0] = 7;
  }

  template <typename T>
  T* make(Memory kind, size_t count = 1, int device = 0) {
    void* memory = nullptr;
    ok(gpu.allocate(device, kind, count * sizeof(T), &memory));
    return static_cast<T*>(memory);
  }

  void pass_on(gpu::Stream stream, int from) {
    ok(gpu.enqueue_copy(0, stream, &words[from + 1], &words[from], sizeof(int)));
  }

  void follow(gpu::Stream follower, gpu::Stream leader) {
    ok(gpu.record_event(0, event, leader));
    ok(gpu.wait_event(0, follower, event));
  }

  const gpu::Module& gpu = module();
  gpu::Stream first = nullptr;
  gpu::Stream second = nullptr;
  gpu::Event event = nullptr;
  void* graph = nullptr;
  int* words = nullptr;
};

TEST_F(Emulator, AnEventOrdersTwoStreams) {
  control().hold(0, first);
  pass_on(first, 0);
  follow(second, first);
  pass_on(second, 1);
  EXPECT_EQ(gpu.query_event(0, event), Result::not_ready);
  EXPECT_EQ(control().holdings().tasks, 3);
  control().let_go(0, first);
  ok(gpu.synchronize(0, second));
  EXPECT_EQ(words[2], 7);
  ok(gpu.query_event(0, event));
}

TEST_F(Emulator, FreeingWaitsForItsOwnDevice) {
  control().hold(0, nullptr);
  ok(gpu.release(1, Memory::device, make<int>(Memory::device, 1, 1)));
  auto freed = std::async(std::launch::async, [&] { return gpu.release(0, Memory::device, words); });
  EXPECT_EQ(freed.wait_for(20ms), std::future_status::timeout);
  control().let_go(0, nullptr);
  EXPECT_EQ(freed.get(), Result::success);
  EXPECT_EQ(gpu.release(0, Memory::device, words), Result::failed);
}

TEST_F(Emulator, AGraphRunsOnlyWhenReplayedAndIsGoneAfterItsLastRun) {
  static std::promise<void> gone;
  std::future<void> notice = gone.get_future();
  ok(gpu.begin_capture(0, first));
  pass_on(first, 0);
  follow(second, first);
  pass_on(second, 1);
  follow(first, second);
  ok(gpu.watch_graph(
      0, first, [](void*) { gone.set_value(); }, nullptr));
  ok(gpu.end_capture(0, first, &graph));
  ok(gpu.synchronize(0, second));
  EXPECT_EQ(words[2], 0);

  control().hold(0, second);
  ok(gpu.replay(0, graph, second));
  ok(gpu.destroy_graph(0, graph));
  EXPECT_EQ(notice.wait_for(20ms), std::future_status::timeout);
  control().let_go(0, second);
  notice.wait();
  EXPECT_EQ(words[2], 7);
}

TEST_F(Emulator, KeepsTheRulesOfCapture) {
  refused(gpu.begin_capture(0, nullptr), "default stream");
  const auto spoils = [&](const std::function<Result()>& call, const char* reason) {
    ok(gpu.record_event(0, event, second));
    ok(gpu.begin_capture(0, first));
    refused(call(), reason);
    refused(gpu.end_capture(0, first, &graph), "spoiled");
  };
  spoils([&] { return gpu.synchronize(0, first); }, "synchronized");
  spoils([&] { return gpu.wait_event(0, first, event); }, "outside the capture");
  spoils([&] { return ok(gpu.record_event(0, event, first)), gpu.query_event(0, event); }, "queried");
  refused(gpu.wait_event(0, second, event), "has ended");

  ok(gpu.begin_capture(0, first));
  follow(second, first);
  pass_on(second, 0);
  refused(gpu.end_capture(0, first, &graph), "rejoined");
}

TEST_F(Emulator, RefusesWhatBelongsElsewhere) {
  refused(gpu.synchronize(1, first), "another device");
  refused(gpu.record_event(1, event, nullptr), "another device");
  refused(gpu.release(0, Memory::pinned, words), "another kind");
  refused(gpu.copy(0, words + 1, words, 4 * sizeof(int)), "outside");
  refused(gpu.create_event(2, &event), "prepared");
}

TEST_F(Emulator, AHandleOpensOnlyInAnotherProcess) {
  gpu::IpcHandle handle{};
  size_t offset = 0;
  void* opened = nullptr;
  ok(gpu.export_memory(0, &words[1], &handle, &offset));
  EXPECT_EQ(offset, sizeof(int));
  refused(gpu.open_memory(0, &handle, &opened), "own handle");
  const pid_t child = fork();
  if (child == 0) {
    gpu::DeviceInfo info{};
    if (gpu.prepare(1, &info) == Result::success && gpu.open_memory(1, &handle, &opened) == Result::success)
      static_cast<int*>(opened)[1] = 8;
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  EXPECT_EQ(words[1], 8);
}

TEST_F(Emulator, FailsWhereItIsTold) {
  void* memory = nullptr;
  const uint64_t calls = control().calls("allocate");
  const Holdings held = control().holdings();
  control().inject({.entry = "allocate", .after = 1, .result = Result::unsupported});
  for (const Result result : {Result::success, Result::unsupported, Result::success})
    EXPECT_EQ(gpu.allocate(0, Memory::shared, 1, &memory), result);
  EXPECT_EQ(control().injected(), 1U);
  EXPECT_EQ(control().calls("allocate"), calls + 3);
  EXPECT_EQ(control().holdings().allocations, held.allocations + 2);

  control().configure({.has_peer_access = false, .memory_bytes = 1 << 20});
  EXPECT_EQ(gpu.allocate(0, Memory::device, 1 << 20, &memory), Result::out_of_memory);
  EXPECT_EQ(gpu.enable_peer(0, 1), Result::unsupported);
}

TEST_F(Emulator, AKernelReachesAnotherDeviceOnlyAsItsPeer) {
  constexpr size_t kBytes = 64 << 10;
  constexpr int kChannels = 3;
  auto* rank = make<gpu::Rank>(Memory::device);
  *rank = {.ranks = 1,
           .channels = kChannels,
           .slot_bytes = 1 << 10,
           .status = make<gpu::Status>(Memory::pinned),
           .links = make<gpu::Link>(Memory::device, 2),
           .counters = make<gpu::Counters>(Memory::device, 2 * kChannels)};
  auto* input = make<std::byte>(Memory::device, kBytes, 1);
  auto* output = make<std::byte>(Memory::device, kBytes);
  for (size_t i = 0; i < kBytes; ++i) input[i] = static_cast<std::byte>(i % 251);
  gpu::Launch launch{.strands = 1, .channels = kChannels};
  launch.works[0] = {.shape = {.collective = schedule::Collective::send,
                               .channels = kChannels,
                               .count = kBytes,
                               .slice = 1 << 10},
                     .rank = rank,
                     .input = input,
                     .output = output};
  const auto copy = [&] {
    ok(gpu.launch(0, nullptr, &launch));
    ok(gpu.synchronize(0, nullptr));
  };

  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(copy(), "cannot reach");
  control().configure({.resident_blocks = 2});
  ok(gpu.enable_peer(0, 1));
  copy();
  EXPECT_TRUE(std::equal(input, input + kBytes, output));
}

}  // namespace
}  // namespace weft::test::emulator
