// Each real module, over its real runtime with no device, and over a fake one that fails where it is told.
#include "gpu/module.h"

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <functional>

#include "gpu/kernel/fake_runtime.h"

#ifdef HIP_MODULE
#include <hip/hip_runtime_api.h>
#endif

namespace weft::gpu::test {
namespace {

using testing::HasSubstr;

struct Subject {
  const char* runtime;
  const char* file;
  const char* fake;  // Its file has a name that the module would never open by itself.
  const char* architecture = "";
  int architecture_offset = 0;
};

constexpr Subject kSubjects[] = {
#ifdef HIP_MODULE
    {"hip", HIP_MODULE, HIP_FAKE, HIP_ARCHITECTURE ":xnack-", offsetof(hipDeviceProp_t, gcnArchName)},
#endif
#ifdef CUDA_MODULE
    {"cuda", CUDA_MODULE, CUDA_FAKE},
#endif
};

void* symbol(const char* file, const char* name) {
  void* library = dlopen(file, RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return dlsym(library, name);
}

const Module& module_in(const char* file) { return *static_cast<const Module*>(symbol(file, kModuleSymbol)); }

// A module keeps the runtime that it first finds, so this is for a process of its own.
[[noreturn]] void look_for_devices(const Module& module, const char* runtime) {
  for (const char* name : {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}) setenv(name, "-1", 1);
  if (runtime != nullptr) symbol(runtime, "");
  int count = 0;
  void* memory = nullptr;
  const Result result = module.device_count(&count);
  std::cerr << module.last_error();
  const bool is_absent = result == Result::no_driver || result == Result::no_device;
  std::exit(is_absent && module.allocate(0, Memory::device, 1, &memory) == result ? 0 : 1);
}

class WithNoDevice : public testing::TestWithParam<Subject> {
 protected:
  WithNoDevice() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  const Module& gpu = module_in(GetParam().file);
  const bool is_hip = GetParam().runtime == std::string_view("hip");
};

TEST_P(WithNoDevice, TheModuleLoadsAndSaysSo) {
  EXPECT_EQ(gpu.revision, kModuleRevision);
  EXPECT_STREQ(gpu.runtime, GetParam().runtime);
  // HIP's runtime is installed with its compiler. A runtime is only asked once all its functions are found.
  EXPECT_EXIT(look_for_devices(gpu, nullptr), testing::ExitedWithCode(0),
              is_hip ? "hipGetDeviceCount: " : "libcuda.so.1: cannot open|cuInit: ");
#ifdef CUDA_STUB
  if (is_hip) return;
  EXPECT_EXIT(look_for_devices(gpu, CUDA_STUB), testing::ExitedWithCode(0), "cuInit: ");
#endif
}

class OverALoadedRuntime : public WithNoDevice {
 protected:
  void SetUp() override {
    fake = {.version = 60'200'000,
            .architecture = GetParam().architecture,
            .architecture_offset = GetParam().architecture_offset,
            .capability = 99,
            .calls_until_failure = -1,
            .device = outer_device};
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
      EXPECT_EQ(fake.device, outer_device);
      EXPECT_EQ(fake.capture_mode, 0);
      EXPECT_EQ(fake.unsafe_calls, 0);
      EXPECT_TRUE(!is_hip || fake.last_error == 0);
      ASSERT_EQ(result, has_struck ? Result::failed : Result::success) << gpu.last_error();
      if (!has_struck) return;
      EXPECT_THAT(gpu.last_error(), HasSubstr(": as told"));
      EXPECT_EQ(fake.held, held);
    }
  }

  const int outer_device = is_hip ? 0 : -1;
  FakeRuntime& fake = *static_cast<FakeRuntime*>(symbol(GetParam().fake, "fake_runtime"));
  DeviceInfo info{};
  Stream stream = &info;
  Launch launch{.strands = 2, .channels = 3, .teams = 2};
};

#define CHECK_FAILURES(call) expect_clean_failures(#call, [&] { return gpu.call; })

TEST_P(OverALoadedRuntime, EveryCallLeavesTheThreadAsItWasAndAFailureLeaksNothing) {
  CHECK_FAILURES(prepare(1, &info));
  EXPECT_EQ(std::string(fake.image, 4), is_hip ? "__CL" : "\x50\xed\x55\xba");  // A bundle, or a fat binary.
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

TEST_P(OverALoadedRuntime, AGraphsEndIsReportedOnlyIfItIsWatched) {
  fake.is_capturing = 1;
  int ends = 0;
  const auto count = [](void* counter) { ++*static_cast<int*>(counter); };
  CHECK_FAILURES(watch_graph(1, stream, count, &ends));
  EXPECT_EQ(ends, 0);
  reinterpret_cast<int (*)()>(symbol(GetParam().fake, "hipUserObjectRelease"))();
  EXPECT_EQ(ends, 1);
  uint64_t capture = 0;
  CHECK_FAILURES(capture_of(1, stream, &capture));
  EXPECT_NE(capture, 0U);
}

TEST_P(OverALoadedRuntime, RefusesWhatItCannotRun) {
  fake.architecture = "gfx803";
  fake.capability = 3;
  EXPECT_EQ(gpu.prepare(0, &info), Result::no_kernel);
  EXPECT_THAT(gpu.last_error(), HasSubstr(is_hip ? "gfx803" : "sm_30"));
  EXPECT_EQ(fake.image, nullptr);
  EXPECT_EQ(gpu.launch(0, stream, &launch), Result::failed);
  EXPECT_EQ(gpu.prepare(2, &info), Result::no_device);
  EXPECT_EQ(gpu.set_device(-1), Result::no_device);
  SetUp();
  prepare();
  launch.strands = launch.teams * kMostStrandsOfTeam + 1;
  EXPECT_EQ(gpu.launch(1, stream, &launch), Result::failed);
}

TEST_P(OverALoadedRuntime, AnEventThatCannotBeAskedIsNotReady) {
  for (const int error : {600, 900, 907}) {
    fake.query_result = error;
    EXPECT_EQ(gpu.query_event(1, stream), Result::not_ready);
  }
  fake.query_result = 700;
  EXPECT_EQ(gpu.query_event(1, stream), Result::failed);
}

TEST_P(OverALoadedRuntime, TellsDeviceMemoryFromUnknown) {
  PointerInfo where{};
  for (const auto& [type, residence] : {std::pair(0, Residence::unreachable), {2, Residence::device}}) {
    fake.pointer_type = type;
    ASSERT_EQ(gpu.locate(&where, &where), Result::success);
    EXPECT_EQ(where.residence, residence);
  }
}

const auto kRuntimeName = [](const auto& test) { return test.param.runtime; };
INSTANTIATE_TEST_SUITE_P(Each, WithNoDevice, testing::ValuesIn(kSubjects), kRuntimeName);
INSTANTIATE_TEST_SUITE_P(Each, OverALoadedRuntime, testing::ValuesIn(kSubjects), kRuntimeName);

#ifdef HIP_MODULE
class OverALoadedHip : public OverALoadedRuntime {};
INSTANTIATE_TEST_SUITE_P(Only, OverALoadedHip, testing::Values(kSubjects[0]), kRuntimeName);

TEST_P(OverALoadedHip, KnowsWhichDevicesAreCoherentWithOthers) {
  for (const auto& [name, is_insular] :
       {std::pair("gfx90a:xnack-", false), {"gfx942", false}, {"gfx1030", true}}) {
    fake.architecture = name;
    ASSERT_EQ(gpu.describe(0, &info), Result::success);
    EXPECT_EQ(info.is_insular, is_insular) << name;
  }
}

TEST_P(OverALoadedHip, AllowsForRocm5) {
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
  EXPECT_EXIT(on_old_runtime(), testing::ExitedWithCode(0), "needs ROCm 5.7");
}
#endif

}  // namespace
}  // namespace weft::gpu::test
