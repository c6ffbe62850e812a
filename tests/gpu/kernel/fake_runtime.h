// The state of fake_runtime.c, which stands in for both HIP and CUDA's driver. It runs nothing.
#pragma once

struct FakeRuntime {
  int version;               // HIP's.
  const char* architecture;  // HIP's.
  int architecture_offset;   // In hipDeviceProp_t.
  int capability;            // CUDA's major one.
  int pointer_type;
  int is_capturing;
  int query_result;
  int calls_until_failure;  // Below 0 for none.

  int device;  // The current one. -1 where CUDA has no context.
  int capture_mode;
  int last_error;  // HIP's.
  int held;        // Allocations, pins, streams, modules and graphs.

  const char* image;
  int launch_device;
  unsigned blocks, threads;
  int unsafe_calls;  // That would have spoiled a capture.
};
