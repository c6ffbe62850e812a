// Hints to the processor, and its habits.
#pragma once

#include <cstddef>

namespace weft {

inline constexpr size_t kCacheLine = 64;

// One beat of a spinning wait.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Starts to take the lines from whichever cache has them, so that later stores need not wait.
inline void prefetch_to_write(const std::byte* memory, size_t bytes) {
  for (size_t line = 0; line < bytes; line += kCacheLine) __builtin_prefetch(memory + line, 1);
}

// One core of a Xeon gets data from the shared cache hardly faster than from memory.
inline bool shared_cache_is_slow() {
#if defined(__x86_64__)
  return __builtin_cpu_is("intel") != 0 && __builtin_cpu_supports("avx512f") != 0;
#else
  return false;
#endif
}

}  // namespace weft
