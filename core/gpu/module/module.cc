// The table of gpu/module.h, for either vendor.
#include "gpu/module.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

#if defined(__HIP_PLATFORM_AMD__)
#include "gpu/module/amd.h"
#else
#include "gpu/module/nvidia.h"
#endif

// What the GPU's compiler made of entry.hip.
extern "C" [[gnu::visibility("hidden")]] const std::byte weft_kernel_image[];

namespace weft::gpu::module {
namespace {

// What the module keeps on a device, until the process ends.
struct DeviceState {
  std::mutex mutex;  // For making the others.
  std::atomic<hipStream_t> stream;
  std::atomic<hipFunction_t> kernel;
};

struct Process {
  Runtime runtime;
  std::vector<DeviceState> devices = std::vector<DeviceState>(runtime.device_count());
};

// Made again after a failure. Never destroyed, as other threads may outlive static objects.
Process& process() {
  static auto* const instance = new Process;
  return *instance;
}

const Runtime& hip() { return process().runtime; }

DeviceState& state_of(int device) {
  if (device < 0 || device >= hip().device_count()) {
    throw Failure{Result::no_device, "no device has the number " + std::to_string(device)};
  }
  return process().devices[device];
}

hipStream_t native(Stream stream) { return static_cast<hipStream_t>(stream); }

// The boundary.

thread_local char last_error[512];

template <typename Body>
Result guarded(Body body) noexcept {
  try {
    body();
    return Result::success;
  } catch (const Failure& failure) {
    std::snprintf(last_error, sizeof last_error, "%s", failure.message.c_str());
    return failure.result;
  } catch (const std::exception& error) {
    std::snprintf(last_error, sizeof last_error, "%s", error.what());
    return Result::failed;
  }
}

// In any other mode, an allocation or a wait would fail and spoil a capture that is going on.
class RelaxedCapture {
 public:
  RelaxedCapture() { hip().hipThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { runtime_.hipThreadExchangeStreamCaptureMode.quietly(&mode_); }

 private:
  const Runtime& runtime_ = hip();
  hipStreamCaptureMode mode_ = hipStreamCaptureModeRelaxed;
};

template <typename Body>
Result on_device(int device, Body body) noexcept {
  return guarded([&] {
    state_of(device);
    const RelaxedCapture relaxed;
    const Runtime::OnDevice current(hip(), device);
    body();
  });
}

// Runs `undo` if `body` fails.
template <typename Body, typename Undo>
void or_undo(Body body, Undo undo) {
  try {
    body();
  } catch (...) {
    undo();
    throw;
  }
}

// Devices.

// Streams share a few hardware queues. With the highest priority, this one is not put in that of an ordinary
// stream, behind a kernel that waits for what it has to do.
hipStream_t own_stream(int device) {
  DeviceState& state = state_of(device);
  if (state.stream != nullptr) return state.stream;
  const std::lock_guard lock(state.mutex);
  if (state.stream == nullptr) {
    int lowest = 0;
    int highest = 0;
    hip().hipDeviceGetStreamPriorityRange(&lowest, &highest);
    hipStream_t stream = nullptr;
    hip().hipStreamCreateWithPriority(&stream, hipStreamNonBlocking, highest);
    state.stream = stream;
  }
  return state.stream;
}

void enqueue(hipFunction_t kernel, const Launch& launch, hipStream_t stream) {
  void* arguments[] = {const_cast<Launch*>(&launch)};
  hip().hipModuleLaunchKernel(kernel, launch.channels * launch.teams, 1, 1, kGpuThreads, 1, 1, 0, stream,
                              arguments, nullptr);
}

// An empty launch finishes whatever the runtime would load lazily.
hipFunction_t load_kernel(int device) {
  DeviceState& state = state_of(device);
  const hipStream_t stream = own_stream(device);
  const std::lock_guard lock(state.mutex);
  if (state.kernel != nullptr) return state.kernel;
  hip().check_kernel(device);
  hipModule_t code = nullptr;
  hip().hipModuleLoadData(&code, weft_kernel_image);
  hipFunction_t kernel = nullptr;
  or_undo(
      [&] {
        hip().hipModuleGetFunction(&kernel, code, "weft_kernel");
        enqueue(kernel, Launch(), stream);
        hip().hipStreamSynchronize(stream);
      },
      [&] { hip().hipModuleUnload.quietly(code); });
  return state.kernel = kernel;
}

// It makes no context, which would take memory on a device that the process may never use.
DeviceInfo info_of(int device) {
  state_of(device);
  DeviceInfo info{};
  hip().hipDeviceGetName(info.name, sizeof info.name - 1, device);
  hip().architecture(device).copy(info.architecture, sizeof info.architecture - 1);
  hip().hipDeviceGetPCIBusId(info.bus_id, sizeof info.bus_id - 1, device);
  hip().hipDeviceTotalMem(&info.memory_bytes, device);
  hip().hipDeviceGetAttribute(&info.multiprocessors, hipDeviceAttributeMultiprocessorCount, device);
  info.ticks_per_second = hip().ticks_per_second(device);
  info.is_insular = hip().is_insular(device);
  return info;
}

Result device_count(int* count) {
  return guarded([&] {
    *count = hip().device_count();
    if (*count == 0) throw Failure{Result::no_device, "the runtime counts no devices"};
  });
}

Result current_device(int* device) {
  return guarded([&] { *device = hip().current_device(); });
}

Result set_device(int device) {
  return guarded([&] {
    state_of(device);
    hip().set_device(device);
  });
}

Result describe(int device, DeviceInfo* info) {
  return guarded([&] { *info = info_of(device); });
}

Result prepare(int device, DeviceInfo* info) {
  return on_device(device, [&] {
    *info = info_of(device);
    int blocks = 0;
    hip().hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, load_kernel(device), kGpuThreads, 0);
    // The kernel has just run, so one fits, whatever a runtime's estimate says.
    info->resident_blocks = std::max(blocks, 1) * info->multiprocessors;
  });
}

Result enable_peer(int device, int peer) {
  return on_device(device, [&] {
    if (peer == device) return;
    int can = 0;
    hip().hipDeviceCanAccessPeer(&can, device, peer);
    if (can == 0)
      throw Failure{Result::unsupported, "it has no peer access to device " + std::to_string(peer)};
    hip().enable_peer(peer);
  });
}

// Memory.

void* allocate_pinned(size_t bytes) {
  void* memory = nullptr;
  hip().hipHostMalloc(&memory, bytes, hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent);
  return std::memset(memory, 0, bytes);
}

void* allocate_on_device(int device, Memory kind, size_t bytes) {
  const hipStream_t stream = own_stream(device);
  hipDeviceptr_t memory{};
  if (kind == Memory::shared) {
    memory = device_address(hip().allocate_shared(bytes));
  } else {
    hip().hipMalloc(&memory, bytes);
  }
  or_undo(
      [&] {
        hip().hipMemsetD8Async(memory, 0, bytes, stream);
        hip().hipStreamSynchronize(stream);
      },
      [&] { hip().hipFree.quietly(memory); });
  return reinterpret_cast<void*>(memory);
}

Result allocate(int device, Memory kind, size_t bytes, void** memory) {
  bytes = std::max<size_t>(bytes, 1);
  return on_device(device, [&] {
    *memory = kind == Memory::pinned ? allocate_pinned(bytes) : allocate_on_device(device, kind, bytes);
  });
}

Result release(int device, Memory kind, void* memory) {
  return on_device(device, [&] {
    kind == Memory::pinned ? hip().hipHostFree(memory) : hip().hipFree(device_address(memory));
  });
}

Result pin(int device, void* memory, size_t bytes, void** on_the_device) {
  return on_device(device, [&] {
    hip().hipHostRegister(memory, bytes, hipHostRegisterPortable | hipHostRegisterMapped);
    hipDeviceptr_t address{};
    or_undo([&] { hip().hipHostGetDevicePointer(&address, memory, 0); },
            [&] { hip().hipHostUnregister.quietly(memory); });
    *on_the_device = reinterpret_cast<void*>(address);
  });
}

Result unpin(int device, void* memory) {
  return on_device(device, [&] { hip().hipHostUnregister(memory); });
}

Result locate(const void* pointer, PointerInfo* info) {
  return guarded([&] { *info = hip().locate(pointer); });
}

Result export_memory(int device, void* memory, IpcHandle* handle, size_t* offset) {
  return on_device(device, [&] {
    hipDeviceptr_t base{};
    size_t bytes = 0;
    hip().hipMemGetAddressRange(&base, &bytes, device_address(memory));
    hipIpcMemHandle_t made{};
    hip().hipIpcGetMemHandle(&made, base);
    *handle = std::bit_cast<IpcHandle>(made);
    *offset = static_cast<std::byte*>(memory) - reinterpret_cast<std::byte*>(base);
  });
}

Result open_memory(int device, const IpcHandle* handle, void** allocation) {
  return on_device(device, [&] {
    hipDeviceptr_t base{};
    hip().hipIpcOpenMemHandle(&base, std::bit_cast<hipIpcMemHandle_t>(*handle),
                              hipIpcMemLazyEnablePeerAccess);
    *allocation = reinterpret_cast<void*>(base);
  });
}

Result close_memory(int device, void* allocation) {
  return on_device(device, [&] { hip().hipIpcCloseMemHandle(device_address(allocation)); });
}

Result copy(int device, void* to, const void* from, size_t bytes) {
  return on_device(device, [&] {
    hip().enqueue_copy(to, from, bytes, own_stream(device));
    hip().hipStreamSynchronize(own_stream(device));
  });
}

// Streams and events.

Result create_stream(int device, Stream* stream) {
  return on_device(device, [&] {
    hipStream_t made = nullptr;
    hip().hipStreamCreateWithFlags(&made, hipStreamNonBlocking);
    *stream = made;
  });
}

Result destroy_stream(int device, Stream stream) {
  return on_device(device, [&] { hip().hipStreamDestroy(native(stream)); });
}

Result synchronize(int device, Stream stream) {
  return on_device(device, [&] { hip().hipStreamSynchronize(native(stream)); });
}

Result create_event(int device, Event* event) {
  return on_device(device, [&] {
    hipEvent_t made = nullptr;
    hip().hipEventCreateWithFlags(&made, hipEventDisableTiming);
    *event = made;
  });
}

Result destroy_event(int device, Event event) {
  return on_device(device, [&] { hip().hipEventDestroy(static_cast<hipEvent_t>(event)); });
}

Result record_event(int device, Event event, Stream stream) {
  return on_device(device, [&] { hip().hipEventRecord(static_cast<hipEvent_t>(event), native(stream)); });
}

Result wait_event(int device, Stream stream, Event event) {
  return on_device(device,
                   [&] { hip().hipStreamWaitEvent(native(stream), static_cast<hipEvent_t>(event), 0); });
}

// Some versions of HIP refuse to answer while the event's stream is being captured.
Result query_event(int device, Event event) {
  bool is_done = false;
  const Result result = on_device(device, [&] {
    is_done = hip().hipEventQuery.unless(
        {hipErrorNotReady, hipErrorCapturedEvent, hipErrorStreamCaptureUnsupported},
        static_cast<hipEvent_t>(event));
  });
  return result == Result::success && !is_done ? Result::not_ready : result;
}

Result enqueue_copy(int device, Stream stream, void* to, const void* from, size_t bytes) {
  return on_device(device, [&] { hip().enqueue_copy(to, from, bytes, native(stream)); });
}

// Graphs.

struct Capture {
  uint64_t number = 0;
  hipGraph_t graph = nullptr;
};

Capture capture_in(Stream stream) {
  // The default stream cannot be captured, and some runtimes take the question for an error.
  if (stream == nullptr) return {};
  hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
  Runtime::CaptureId id = 0;
  hipGraph_t graph = nullptr;
  const hipGraphNode_t* dependencies = nullptr;
  size_t count = 0;
  hip().hipStreamGetCaptureInfo_v2(native(stream), &status, &id, &graph, &dependencies, &count);
  if (status == hipStreamCaptureStatusNone) return {};
  if (status == hipStreamCaptureStatusInvalidated) {
    throw Failure{Result::failed, "an earlier error has invalidated the stream's capture"};
  }
  return {id + 1, graph};  // An id may be 0.
}

void check_can_capture() {
  if (!hip().captures())
    throw Failure{Result::unsupported, "capturing Weft's kernel needs ROCm 5.7 or later"};
}

Result capture_of(int device, Stream stream, uint64_t* capture) {
  return on_device(device, [&] { *capture = capture_in(stream).number; });
}

Result watch_graph(int device, Stream stream, void (*gone)(void*), void* context) {
  struct Watch {
    void (*gone)(void*);
    void* context;
  };
  const auto end = [](void* pointer) {
    const std::unique_ptr<Watch> watch(static_cast<Watch*>(pointer));
    if (watch->gone != nullptr) watch->gone(watch->context);
  };
  return on_device(device, [&] {
    check_can_capture();
    const hipGraph_t graph = capture_in(stream).graph;
    auto owned = std::make_unique<Watch>(Watch{gone, context});
    void* object = nullptr;
    hip().hipUserObjectCreate(&object, owned.get(), end, 1, Runtime::kNoDestructorSync);
    Watch* const watch = owned.release();
    or_undo([&] { hip().hipGraphRetainUserObject(graph, object, 1, Runtime::kMoveReference); },
            [&] {
              watch->gone = nullptr;
              hip().hipUserObjectRelease.quietly(object, 1);
            });
  });
}

Result begin_capture(int device, Stream stream) {
  return on_device(device, [&] {
    check_can_capture();
    hip().hipStreamBeginCapture(native(stream), hipStreamCaptureModeRelaxed);
  });
}

// The graph is kept, so as not to depend on its executable copy holding its user objects.
struct Replayable {
  hipGraph_t graph = nullptr;
  hipGraphExec_t executable = nullptr;
};

Result end_capture(int device, Stream stream, void** graph) {
  return on_device(device, [&] {
    auto made = std::make_unique<Replayable>();
    hip().hipStreamEndCapture(native(stream), &made->graph);
    or_undo([&] { hip().hipGraphInstantiateWithFlags(&made->executable, made->graph, 0); },
            [&] { hip().hipGraphDestroy.quietly(made->graph); });
    *graph = made.release();
  });
}

Result replay(int device, void* graph, Stream stream) {
  return on_device(
      device, [&] { hip().hipGraphLaunch(static_cast<Replayable*>(graph)->executable, native(stream)); });
}

Result destroy_graph(int device, void* graph) {
  const std::unique_ptr<Replayable> made(static_cast<Replayable*>(graph));
  return on_device(device, [&] {
    or_undo([&] { hip().hipGraphExecDestroy(made->executable); },
            [&] { hip().hipGraphDestroy.quietly(made->graph); });
    hip().hipGraphDestroy(made->graph);
  });
}

Result launch(int device, Stream stream, const Launch* launch) {
  return on_device(device, [&] {
    const hipFunction_t kernel = state_of(device).kernel;
    if (kernel == nullptr) throw Failure{Result::failed, "the device has not been prepared"};
    if (launch->strands > uint64_t{launch->teams} * kMostStrandsOfTeam) {
      throw Failure{Result::failed, "the launch has more strands than its teams can hold"};
    }
    if (!hip().captures() && capture_in(stream).number != 0) check_can_capture();
    enqueue(kernel, *launch, native(stream));
  });
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const Module weftGpuModule{
    .revision = kModuleRevision,
    .runtime = Runtime::kName,
    .last_error = []() -> const char* { return last_error; },
    .device_count = device_count,
    .current_device = current_device,
    .set_device = set_device,
    .describe = describe,
    .prepare = prepare,
    .enable_peer = enable_peer,
    .allocate = allocate,
    .release = release,
    .pin = pin,
    .unpin = unpin,
    .locate = locate,
    .export_memory = export_memory,
    .open_memory = open_memory,
    .close_memory = close_memory,
    .copy = copy,
    .create_stream = create_stream,
    .destroy_stream = destroy_stream,
    .synchronize = synchronize,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .record_event = record_event,
    .wait_event = wait_event,
    .query_event = query_event,
    .capture_of = capture_of,
    .watch_graph = watch_graph,
    .launch = launch,
    .enqueue_copy = enqueue_copy,
    .begin_capture = begin_capture,
    .end_capture = end_capture,
    .replay = replay,
    .destroy_graph = destroy_graph,
};

}  // namespace weft::gpu::module
