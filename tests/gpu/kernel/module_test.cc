// One real module, over its real runtime with no device, and over a fake one that fails where it is told.
#include "gpu/module.h"

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <functional>

#include "gpu/kernel/fake_runtime.h"

#if defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_runtime_api.h>
#endif

namespace weft::gpu::test {
namespace {

using testing::HasSubstr;

#if defined(__HIP_PLATFORM_AMD__)
constexpr bool kIsHip = true;
constexpr int kArchitectureOffset = offsetof(hipDeviceProp_t, gcnArchName);
#else
constexpr bool kIsHip = false;
constexpr int kArchitectureOffset = 0;
#endif

void* symbol(const char* file, const char* name) {
  void* library = dlopen(file, RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return dlsym(library, name);
}

const Module& module() { return *static_cast<const Module*>(symbol(MODULE_FILE, kModuleSymbol)); }

// A module keeps the runtime that it first finds, so this is for a process of its own.
[[noreturn]] void look_for_devices(const char* runtime) {
  for (const char* name : {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}) setenv(name, "-1", 1);
  if (runtime != nullptr) symbol(runtime, "");
  int count = 0;
  void* memory = nullptr;
  const Result result = module().device_count(&count);
  std::cerr << module().last_error();
  const bool is_absent = result == Result::no_driver || result == Result::no_device;
  std::exit(is_absent && module().allocate(0, Memory::device, 1, &memory) == result ? 0 : 1);
}

TEST(WithNoDevice, TheModuleLoadsAndSaysSo) {
  EXPECT_EQ(module().revision, kModuleRevision);
  EXPECT_STREQ(module().runtime, kIsHip ? "hip" : "cuda");
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // HIP's runtime is installed with its compiler, and is only asked once all its functions have been found.
  EXPECT_EXIT(look_for_devices(nullptr), testing::ExitedWithCode(0),
              kIsHip ? "hipGetDeviceCount: " : "libcuda.so.1: cannot open|cuInit: ");
}

#ifdef STUB_DRIVER
TEST(WithNoDevice, TheToolkitsStubDriverHasEveryFunction) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(look_for_devices(STUB_DRIVER), testing::ExitedWithCode(0), "cuInit: ");
}
#endif

// Its file has a name that the module would never open by itself.
class OverALoadedRuntime : public testing::Test {
 protected:
  void SetUp() override {
    fake = {.version = 60'200'000,
            .architecture = FIRST_ARCHITECTURE ":xnack-",
            .architecture_offset = kArchitectureOffset,
            .capability = 99,
            .calls_until_failure = -1,
            .device = kOuterDevice};
  }

  void prepare() { ASSERT_EQ(gpu.prepare(1, &info), Result::success) << gpu.last_error(); }

  // Fails each of its runtime calls in turn, and at last none.
  void expect_clean_failures(const char* name, const std::function<Result()>& action) {
    int count = 0;
    ASSERT_EQ(gpu.device_count(&count), Result::success);
    for (int step = 0;; ++step) {
      SCOPED_TRACE(testing::Message() << name << ", with a failure after " << step << " calls");
      const int held = fake.held;
      fake.calls_until_failure = step;
      const Result result = action();
      const bool has_struck = std::exchange(fake.calls_until_failure, -1) < 0;
      EXPECT_EQ(fake.device, kOuterDevice);
      EXPECT_EQ(fake.capture_mode, 0);
      EXPECT_EQ(fake.unsafe_calls, 0);
      EXPECT_TRUE(!kIsHip || fake.last_error == 0);
      ASSERT_EQ(result, has_struck ? Result::failed : Result::success) << gpu.last_error();
      if (!has_struck) return;
      EXPECT_THAT(gpu.last_error(), HasSubstr(": as told"));
      EXPECT_EQ(fake.held, held);
    }
  }

  static constexpr int kOuterDevice = kIsHip ? 0 : -1;
  FakeRuntime& fake = *static_cast<FakeRuntime*>(symbol(FAKE_RUNTIME, "fake_runtime"));
  const Module& gpu = module();
  DeviceInfo info{};
  Stream stream = &info;
  Launch launch{.strands = 2, .channels = 3, .teams = 2};
};

#define CHECK_FAILURES(call) expect_clean_failures(#call, [&] { return gpu.call; })

TEST_F(OverALoadedRuntime, EveryCallLeavesTheThreadAsItWasAndAFailureLeaksNothing) {
  CHECK_FAILURES(prepare(1, &info));
  EXPECT_EQ(std::string(fake.image, 4), kIsHip ? "__CL" : "\x50\xed\x55\xba");  // A bundle, or a fat binary.
  EXPECT_EQ(info.resident_blocks, 2 * info.multiprocessors);
  const int held = fake.held;
  void* made = nullptr;
  void* other = nullptr;
  for (const Memory kind : {Memory::device, Memory::shared, Memory::pinned}) {
    CHECK_FAILURES(allocate(1, kind, 64, &made));
    CHECK_FAILURES(release(1, kind, made));
  }
  CHECK_FAILURES(pin(1, made, 64, &other));
  CHECK_FAILURES(unpin(1, made));
  IpcHandle handle{};
  size_t offset = 0;
  CHECK_FAILURES(export_memory(1, static_cast<char*>(made) + 24, &handle, &offset));
  EXPECT_EQ(offset, 24U);
  CHECK_FAILURES(open_memory(1, &handle, &other));
  CHECK_FAILURES(close_memory(1, other));
  CHECK_FAILURES(enable_peer(1, 0));
  CHECK_FAILURES(copy(1, made, other, 8));
  CHECK_FAILURES(create_stream(1, &stream));
  CHECK_FAILURES(create_event(1, &made));
  CHECK_FAILURES(record_event(1, made, stream));
  CHECK_FAILURES(wait_event(1, stream, made));
  CHECK_FAILURES(destroy_event(1, made));
  CHECK_FAILURES(begin_capture(1, stream));
  CHECK_FAILURES(launch(1, stream, &launch));
  EXPECT_EQ(std::tuple(fake.launch_device, fake.blocks, fake.threads), std::tuple(1, 6U, kGpuThreads));
  CHECK_FAILURES(end_capture(1, stream, &made));
  CHECK_FAILURES(replay(1, made, stream));
  CHECK_FAILURES(destroy_graph(1, made));
  CHECK_FAILURES(synchronize(1, stream));
  CHECK_FAILURES(destroy_stream(1, stream));
  EXPECT_EQ(fake.held, held);
}

TEST_F(OverALoadedRuntime, AGraphsEndIsReportedOnlyIfItIsWatched) {
  fake.is_capturing = 1;
  int ends = 0;
  const auto count = [](void* counter) { ++*static_cast<int*>(counter); };
  CHECK_FAILURES(watch_graph(1, stream, count, &ends));
  EXPECT_EQ(ends, 0);
  reinterpret_cast<int (*)()>(symbol(FAKE_RUNTIME, "hipUserObjectRelease"))();
  EXPECT_EQ(ends, 1);
  uint64_t capture = 0;
  CHECK_FAILURES(capture_of(1, stream, &capture));
  EXPECT_NE(capture, 0U);
}

TEST_F(OverALoadedRuntime, RefusesWhatItCannotRun) {
  fake.architecture = "gfx803";
  fake.capability = 3;
  EXPECT_EQ(gpu.prepare(0, &info), Result::no_kernel);
  EXPECT_THAT(gpu.last_error(), HasSubstr(kIsHip ? "gfx803" : "sm_30"));
  EXPECT_EQ(fake.image, nullptr);
  EXPECT_EQ(gpu.launch(0, stream, &launch), Result::failed);
  EXPECT_EQ(gpu.prepare(2, &info), Result::no_device);
  EXPECT_EQ(gpu.set_device(-1), Result::no_device);
  SetUp();
  prepare();
  launch.strands = launch.teams * kMostStrandsOfTeam + 1;
  EXPECT_EQ(gpu.launch(1, stream, &launch), Result::failed);
}

TEST_F(OverALoadedRuntime, AnEventThatCannotBeAskedIsNotReady) {
  for (const int error : {600, 900, 907}) {
    fake.query_result = error;
    EXPECT_EQ(gpu.query_event(1, stream), Result::not_ready);
  }
  fake.query_result = 700;
  EXPECT_EQ(gpu.query_event(1, stream), Result::failed);
}

TEST_F(OverALoadedRuntime, TellsDeviceMemoryFromUnknown) {
  PointerInfo where{};
  for (const auto& [type, residence] : {std::pair(0, Residence::unreachable), {2, Residence::device}}) {
    fake.pointer_type = type;
    ASSERT_EQ(gpu.locate(&where, &where), Result::success);
    EXPECT_EQ(where.residence, residence);
  }
}

#if defined(__HIP_PLATFORM_AMD__)
TEST_F(OverALoadedRuntime, KnowsWhichDevicesAreCoherentWithOthers) {
  for (const auto& [name, is_insular] :
       {std::pair("gfx90a:xnack-", false), {"gfx942", false}, {"gfx1030", true}}) {
    fake.architecture = name;
    ASSERT_EQ(gpu.describe(0, &info), Result::success);
    EXPECT_EQ(info.is_insular, is_insular) << name;
  }
}

TEST_F(OverALoadedRuntime, AllowsForRocm5) {
  const auto on_old_runtime = [&] {
    fake.version = 50'221'153;
    fake.pointer_type = fake.is_capturing = 1;
    prepare();
    PointerInfo where{};
    const bool locates =
        gpu.locate(&where, &where) == Result::success && where.residence == Residence::device;
    const bool refuses = gpu.launch(1, stream, &launch) == Result::unsupported;
    std::cerr << gpu.last_error();
    std::exit(locates && refuses ? 0 : 1);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(on_old_runtime(), testing::ExitedWithCode(0), "needs ROCm 5.7");
}
#endif

}  // namespace
}  // namespace weft::gpu::test
