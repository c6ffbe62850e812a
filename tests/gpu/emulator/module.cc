// The emulator's two tables.
#include <atomic>
#include <cstring>
#include <string>

#include <weft/detail/per_process.hpp>
#include "base/thread.h"
#include "gpu/emulator/address_space.h"
#include "gpu/emulator/grid.h"
#include "gpu/emulator/refusal.h"
#include "gpu/emulator/streams.h"

namespace weft::test::emulator {
namespace {

using gpu::DeviceInfo, gpu::Event, gpu::IpcHandle, gpu::Memory, gpu::Result, gpu::Stream;

Machine default_machine() {
  const char* devices = std::getenv("EMULATED_GPUS");
  return devices != nullptr ? Machine{.devices = std::stoi(devices)} : Machine{};
}

struct Runtime {
  AddressSpace memory;
  Grids grids{memory};
  Scheduler scheduler;
  Streams streams{scheduler};

  std::mutex mutex;  // For the rest.
  Machine machine = default_machine();
  std::set<int> prepared;
  std::map<std::string_view, uint64_t> calls;
  Fault fault{.times = 0};
  uint64_t injected = 0;
};

Runtime& runtime() { return per_process<Runtime>(); }

thread_local char error_text[128];
thread_local int current = 0;
thread_local bool is_in_callback = false;

// What an entry needs of the device that it is given.
struct Needs {
  int device = 0;
  bool prepared = true;
};

Machine admit(std::string_view entry, Needs needs) {
  if (is_in_callback) crash("a graph's callback has called the runtime");
  Runtime& all = runtime();
  const std::lock_guard lock(all.mutex);
  ++all.calls[entry];
  if (Fault& fault = all.fault;
      all.injected < fault.times && (fault.entry == nullptr || fault.entry == entry)) {
    if (fault.after == 0) ++all.injected;
    require(fault.after > 0, "an injected failure", fault.result);
    --fault.after;
  }
  require(all.machine.has_driver, "the emulated driver is missing", Result::no_driver);
  require(all.machine.devices > 0, "the emulated machine has no device", Result::no_device);
  require(needs.device >= 0 && needs.device < all.machine.devices, "there is no such device");
  require(!needs.prepared || all.prepared.contains(needs.device), "the device has not been prepared");
  return all.machine;
}

Result enter(const char* entry, Needs needs, const std::function<void(const Machine&)>& body) noexcept {
  try {
    body(admit(entry, needs));
    return Result::success;
  } catch (const Refusal& refusal) {
    std::snprintf(error_text, sizeof error_text, "%s: %s", entry, refusal.reason);
    return refusal.result;
  } catch (const std::exception& error) {
    std::snprintf(error_text, sizeof error_text, "%s: %s", entry, error.what());
    return Result::failed;
  }
}

constexpr Needs kAnyDevice{.prepared = false};

DeviceInfo description(int device, const Machine& machine) {
  DeviceInfo info{.name = "Emulated GPU",
                  .architecture = "emulated",
                  .memory_bytes = machine.memory_bytes,
                  .ticks_per_second = kTicksPerSecond,
                  .multiprocessors = machine.resident_blocks,
                  .is_insular = machine.is_insular};
  std::snprintf(info.bus_id, sizeof info.bus_id, "eeee:%02x:00.0", device);
  return info;
}

std::function<void()> checked_copy(void* to, const void* from, size_t bytes) {
  runtime().memory.check_copy(to, bytes);
  runtime().memory.check_copy(from, bytes);
  // As on a card, a word is written whole, so a running kernel may read it.
  if (bytes == sizeof(uint64_t) && reinterpret_cast<uintptr_t>(to) % bytes == 0) {
    return [=] {
      uint64_t word = 0;
      std::memcpy(&word, from, bytes);
      std::atomic_ref(*static_cast<uint64_t*>(to)).store(word, std::memory_order_relaxed);
    };
  }
  return [=] { std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to)); };
}

// Devices.

Result device_count(int* count) {
  return enter(__func__, kAnyDevice, [&](const Machine& machine) { *count = machine.devices; });
}

Result current_device(int* device) {
  return enter(__func__, kAnyDevice, [&](const Machine&) { *device = current; });
}

Result set_device(int device) {
  return enter(__func__, {device, false}, [&](const Machine&) { current = device; });
}

Result describe(int device, DeviceInfo* info) {
  return enter(__func__, {device, false},
               [&](const Machine& machine) { *info = description(device, machine); });
}

Result prepare(int device, DeviceInfo* info) {
  return enter(__func__, {device, false}, [&](const Machine& machine) {
    require(machine.has_kernel, "no kernel image for the device", Result::no_kernel);
    *info = description(device, machine);
    info->resident_blocks = machine.resident_blocks;
    const std::lock_guard lock(runtime().mutex);
    runtime().prepared.insert(device);
  });
}

Result enable_peer(int device, int peer) {
  return enter(__func__, {device}, [&](const Machine& machine) {
    require(peer >= 0 && peer < machine.devices, "there is no such peer");
    require(peer == device || machine.has_peer_access, "no peer access", Result::unsupported);
    runtime().memory.enable_peer(device, peer);
  });
}

// Memory.

Result allocate(int device, Memory kind, size_t bytes, void** memory) {
  return enter(__func__, {device, false}, [&](const Machine& machine) {
    *memory = runtime().memory.allocate(device, kind, bytes, machine.memory_bytes);
  });
}

Result release(int device, Memory kind, void* memory) {
  return enter(__func__, {device, false}, [&](const Machine&) {
    runtime().scheduler.await_device(device);
    runtime().memory.release(device, kind, memory);
  });
}

Result pin(int device, void* memory, size_t bytes, void** on_device) {
  return enter(__func__, {device}, [&](const Machine&) {
    runtime().memory.pin(memory, bytes);
    *on_device = memory;
  });
}

Result unpin(int device, void* memory) {
  return enter(__func__, {device}, [&](const Machine&) {
    runtime().scheduler.await_device(device);
    runtime().memory.unpin(memory);
  });
}

Result locate(const void* pointer, gpu::PointerInfo* info) {
  return enter(__func__, kAnyDevice, [&](const Machine&) { *info = runtime().memory.locate(pointer); });
}

Result export_memory(int device, void* memory, IpcHandle* handle, size_t* offset) {
  return enter(__func__, {device}, [&](const Machine& machine) {
    require(machine.has_ipc, "no IPC", Result::unsupported);
    *offset = runtime().memory.export_memory(device, memory, *handle);
  });
}

Result open_memory(int device, const IpcHandle* handle, void** allocation) {
  return enter(__func__, {device}, [&](const Machine& machine) {
    require(machine.has_ipc, "no IPC", Result::unsupported);
    *allocation = runtime().memory.open(device, *handle, machine.has_peer_access);
  });
}

Result close_memory(int device, void* allocation) {
  return enter(__func__, {device}, [&](const Machine&) {
    runtime().scheduler.await_device(device);
    runtime().memory.close(device, allocation);
  });
}

Result copy(int device, void* to, const void* from, size_t bytes) {
  return enter(__func__, {device}, [&](const Machine&) { checked_copy(to, from, bytes)(); });
}

// Streams and events.

Result create_stream(int device, Stream* stream) {
  return enter(__func__, {device},
               [&](const Machine&) { *stream = runtime().streams.create_stream(device); });
}

Result destroy_stream(int device, Stream stream) {
  return enter(__func__, {device}, [&](const Machine&) { runtime().streams.destroy_stream(device, stream); });
}

Result synchronize(int device, Stream stream) {
  return enter(__func__, {device}, [&](const Machine&) { runtime().streams.synchronize(device, stream); });
}

Result create_event(int device, Event* event) {
  return enter(__func__, {device}, [&](const Machine&) { *event = runtime().streams.create_event(device); });
}

Result destroy_event(int device, Event event) {
  return enter(__func__, {device}, [&](const Machine&) { runtime().streams.destroy_event(event); });
}

Result record_event(int device, Event event, Stream stream) {
  return enter(__func__, {device}, [&](const Machine&) { runtime().streams.record(device, event, stream); });
}

Result wait_event(int device, Stream stream, Event event) {
  return enter(__func__, {device}, [&](const Machine&) { runtime().streams.wait(device, stream, event); });
}

Result query_event(int device, Event event) {
  bool has_passed = true;
  const Result result =
      enter(__func__, {device}, [&](const Machine&) { has_passed = runtime().streams.has_passed(event); });
  return has_passed ? result : Result::not_ready;
}

Result launch(int device, Stream stream, const gpu::Launch* launched) {
  return enter(__func__, {device}, [&](const Machine& machine) {
    require(launched->channels > 0 && launched->teams > 0, "a launch of no blocks");
    runtime().streams.enqueue(device, stream, [device, room = machine.resident_blocks, own = *launched] {
      runtime().grids.run(device, room, own);
    });
  });
}

Result enqueue_copy(int device, Stream stream, void* to, const void* from, size_t bytes) {
  return enter(__func__, {device}, [&](const Machine&) {
    runtime().streams.enqueue(device, stream, checked_copy(to, from, bytes));
  });
}

// Graphs.

Result capture_of(int device, Stream stream, uint64_t* capture) {
  return enter(__func__, {device},
               [&](const Machine&) { *capture = runtime().streams.capture_of(device, stream); });
}

Result watch_graph(int device, Stream stream, void (*gone)(void*), void* context) {
  return enter(__func__, {device}, [&](const Machine& machine) {
    require(machine.watches_graphs, "graphs cannot own objects", Result::unsupported);
    require(runtime().streams.capture_of(device, stream) != 0, "the stream is not capturing");
    const auto call_back = [gone](void* argument) {
      start_thread("emulated-notice", [gone, argument] {
        is_in_callback = true;
        gone(argument);
      }).detach();
    };
    runtime().streams.keep_with_graph(device, stream, {context, call_back});
  });
}

Result begin_capture(int device, Stream stream) {
  return enter(__func__, {device}, [&](const Machine&) { runtime().streams.begin_capture(device, stream); });
}

Result end_capture(int device, Stream stream, void** graph) {
  return enter(__func__, {device},
               [&](const Machine&) { *graph = runtime().streams.end_capture(device, stream); });
}

Result replay(int device, void* graph, Stream stream) {
  return enter(__func__, {device}, [&](const Machine&) { runtime().streams.replay(device, graph, stream); });
}

Result destroy_graph(int device, void* graph) {
  return enter(__func__, {device}, [&](const Machine&) { runtime().streams.destroy_graph(graph); });
}

// Control.

void configure(const Machine& machine) {
  const std::lock_guard lock(runtime().mutex);
  runtime().machine = machine;
}

void inject(const Fault& fault) {
  const std::lock_guard lock(runtime().mutex);
  runtime().fault = fault;
  runtime().injected = 0;
}

uint64_t injected() {
  const std::lock_guard lock(runtime().mutex);
  return runtime().injected;
}

uint64_t calls(const char* entry) {
  const std::lock_guard lock(runtime().mutex);
  uint64_t total = 0;
  for (const auto& [name, count] : runtime().calls) total += entry == nullptr || name == entry ? count : 0;
  return total;
}

Holdings holdings() {
  Holdings held{.tasks = static_cast<int64_t>(runtime().scheduler.unfinished())};
  runtime().memory.count(held);
  runtime().streams.count(held);
  return held;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] constinit const gpu::Module weftGpuModule{
    .revision = gpu::kModuleRevision,
    .runtime = "emulated",
    .last_error = []() -> const char* { return error_text; },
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

extern "C" [[gnu::visibility("default")]] constinit const Control weftEmulatorControl{
    .configure = configure,
    .inject = inject,
    .injected = injected,
    .calls = calls,
    .holdings = holdings,
    .hold = [](int device, Stream stream) { runtime().streams.hold(device, stream); },
    .let_go = [](int device, Stream stream) { runtime().streams.let_go(device, stream); },
};

}  // namespace weft::test::emulator
