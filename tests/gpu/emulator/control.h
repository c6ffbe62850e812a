// What a test can do to the emulated runtime, beside using it. All of it is per process, and a forked child
// starts afresh.
#pragma once

#include <cstdint>
#include <ostream>

#include "gpu/module.h"

namespace weft::test::emulator {

struct Machine {
  bool has_driver = true;
  int devices = 4;  // Or what EMULATED_GPUS says, for programs that cannot be handed a Machine.
  bool has_kernel = true;
  bool has_peer_access = true;
  bool has_ipc = true;
  bool is_insular = false;
  bool watches_graphs = true;
  uint64_t memory_bytes = uint64_t{16} << 30;  // Of each device, and of pinned memory.
  int resident_blocks = 16;                    // Further blocks wait for one to end.
};

struct Fault {
  const char* entry = nullptr;  // A member of gpu::Module, such as "allocate". Null for any.
  uint64_t after = 0;           // So many calls still succeed.
  uint64_t times = 1;
  gpu::Result result = gpu::Result::failed;
};

// What has been handed out and not given back.
struct Holdings {
  int64_t allocations = 0;
  int64_t pins = 0;
  int64_t openings = 0;  // Of other processes' memory.
  int64_t streams = 0;
  int64_t events = 0;
  int64_t graphs = 0;
  int64_t tasks = 0;  // Kernels and copies that have not ended.

  bool operator==(const Holdings&) const = default;
};

inline std::ostream& operator<<(std::ostream& out, const Holdings& held) {
  return out << held.allocations << " allocations, " << held.pins << " pins, " << held.openings
             << " openings, " << held.streams << " streams, " << held.events << " events, " << held.graphs
             << " graphs and " << held.tasks << " tasks";
}

inline constexpr const char* kControlSymbol = "weftEmulatorControl";

struct Control {
  void (*configure)(const Machine& machine);

  // Replaces the fault before it. A call that fails does nothing else.
  void (*inject)(const Fault& fault);
  uint64_t (*injected)();  // How often the present fault has struck.

  uint64_t (*calls)(const char* entry);  // Null for all entries.
  Holdings (*holdings)();

  // What is enqueued on the stream between the two waits for the second. Until then the hold is a running
  // kernel to everything that waits for kernels.
  void (*hold)(int device, gpu::Stream stream);
  void (*let_go)(int device, gpu::Stream stream);
};

}  // namespace weft::test::emulator
