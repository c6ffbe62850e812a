// The two ways in which the emulator objects.
#pragma once

#include <cstdio>
#include <cstdlib>

#include "gpu/module.h"

namespace weft::test::emulator {

// Thrown where a real runtime returns an error.
struct Refusal {
  gpu::Result result;
  const char* reason;
};

inline void require(bool condition, const char* reason, gpu::Result result = gpu::Result::failed) {
  if (!condition) throw Refusal{result, reason};
}

// For what would crash or hang a real device.
[[noreturn]] inline void crash(const char* reason, const void* address = nullptr) {
  std::fprintf(stderr, address != nullptr ? "emulated GPU: %s: %p\n" : "emulated GPU: %s\n", reason, address);
  std::abort();
}

}  // namespace weft::test::emulator
