// The table behind which a GPU module keeps its runtime and its kernel. It is private: a module comes from
// the same build as the library. Any thread may make any call. A call leaves the thread's current device as
// it was, does not disturb a graph that is being captured, and waits for no kernel unless it says so.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/wire.h"

namespace weft::gpu {

// Raise it with any change to this file or to wire.h.
inline constexpr uint32_t kModuleRevision = 4;

// The name of a module's one export, a `const Module`.
inline constexpr const char* kModuleSymbol = "weftGpuModule";

enum class Result : int32_t {
  success,
  not_ready,  // Only from query_event. It is no failure.
  no_driver,
  no_device,
  no_kernel,  // The module has no code for this device.
  out_of_memory,
  unsupported,
  failed,
};

using Stream = void*;  // The runtime's own, as users pass it. Null is the default stream.
using Event = void*;

// In both runtimes this one names another stream on each thread.
inline bool is_per_thread(Stream stream) { return reinterpret_cast<uintptr_t>(stream) == 2; }

struct DeviceInfo {
  char name[256];
  char architecture[64];  // Such as "gfx90a" or "sm_90".
  char bus_id[32];        // The same in every process, unlike the device's number.
  uint64_t memory_bytes;
  uint64_t ticks_per_second;  // Of Stamps and Rank::timeout_ticks.
  int32_t multiprocessors;
  int32_t resident_blocks;  // How many blocks of the kernel run at once. Set by `prepare` only.
  // While a kernel runs, other devices may neither write to its memory nor read it. They can share pinned
  // memory.
  bool is_insular;
};

enum class Memory : int32_t {
  device,
  shared,  // On the device, and coherent while other devices write to it: fine-grained on AMD.
  pinned,  // On the host, coherent, and at the same address for the host and every device.
};

enum class Residence : int32_t {
  unreachable,  // Host memory that the runtime knows nothing of.
  host,         // Pinned or registered.
  device,
  managed,
};

struct PointerInfo {
  Residence residence;
  int32_t device;  // For Residence::device.
};

struct IpcHandle {
  unsigned char bytes[64];
};

struct Module {
  uint32_t revision;
  const char* runtime;  // "hip" or "cuda"; in tests, "emulated".

  // The runtime call behind this thread's last failure, and what it said.
  const char* (*last_error)();

  Result (*device_count)(int* count);  // Above 0, or else it fails.
  Result (*current_device)(int* device);
  Result (*set_device)(int device);  // The one call that changes it: for threads that enter a net plugin.
  Result (*describe)(int device, DeviceInfo* info);

  // Describes the device and loads the kernel, which at a first launch could wait for running kernels.
  // It comes before the calls below, but for `allocate`, `release` and `locate`.
  Result (*prepare)(int device, DeviceInfo* info);

  // Lets `device` reach the memory of `peer` in this process. Result::unsupported if it cannot.
  Result (*enable_peer)(int device, int peer);

  // Zeroed on return, and aligned to 256 bytes. Releasing may wait for all kernels on the device, but those
  // that use the memory must have ended.
  Result (*allocate)(int device, Memory kind, size_t bytes, void** memory);
  Result (*release)(int device, Memory kind, void* memory);

  // Makes whole pages of the host reachable, at `*on_device`. Unpinning waits as releasing does.
  Result (*pin)(int device, void* memory, size_t bytes, void** on_device);
  Result (*unpin)(int device, void* memory);

  Result (*locate)(const void* pointer, PointerInfo* info);

  // For other processes. The handle is for the whole allocation, which `memory` lies `*offset` bytes into.
  // Closing waits as releasing does.
  Result (*export_memory)(int device, void* memory, IpcHandle* handle, size_t* offset);
  Result (*open_memory)(int device, const IpcHandle* handle, void** allocation);
  Result (*close_memory)(int device, void* allocation);

  // Between any two kinds of memory, on a stream of the module's own. It is complete on return.
  Result (*copy)(int device, void* to, const void* from, size_t bytes);

  // A stream that does not wait for the default one. `synchronize` waits for its kernels.
  Result (*create_stream)(int device, Stream* stream);
  Result (*destroy_stream)(int device, Stream stream);
  Result (*synchronize)(int device, Stream stream);

  // An event that was recorded in a capture may only be waited for, and only in that capture.
  Result (*create_event)(int device, Event* event);
  Result (*destroy_event)(int device, Event event);
  Result (*record_event)(int device, Event event, Stream stream);
  Result (*wait_event)(int device, Stream stream, Event event);
  Result (*query_event)(int device, Event event);

  // A number for the capture that the stream is in, or 0.
  Result (*capture_of)(int device, Stream stream, uint64_t* capture);

  // Calls `gone` once the graph that the stream is capturing, its copies and their runs are all over. That is
  // on a thread of the runtime, which must not call the module. Result::unsupported before ROCm 5.7,
  // and so is a launch into a capture.
  Result (*watch_graph)(int device, Stream stream, void (*gone)(void*), void* context);

  // Enqueues the kernel, with `channels * teams` blocks and a copy of `launch`.
  Result (*launch)(int device, Stream stream, const Launch* launch);

  // For programs that stand where a user would: the benchmark and the tests.
  Result (*enqueue_copy)(int device, Stream stream, void* to, const void* from, size_t bytes);
  Result (*begin_capture)(int device, Stream stream);
  Result (*end_capture)(int device, Stream stream, void** graph);  // Ready to replay.
  Result (*replay)(int device, void* graph, Stream stream);
  Result (*destroy_graph)(int device, void* graph);
};

}  // namespace weft::gpu
