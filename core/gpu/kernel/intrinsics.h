// All that the kernel needs of its machine, in HIP, in CUDA, and for a host that emulates a device. Nothing
// here or elsewhere in the kernel depends on the width of a wavefront.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "gpu/wire.h"

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#elif defined(__CUDACC__)
#include <cuda_fp16.h>

#include <cuda/atomic>
#endif

#if defined(__HIP__) || defined(__CUDACC__)
#define WEFT_ON_GPU 1
// A call would put the caller's registers on a stack.
#define WEFT_DEVICE __device__ __forceinline__
#define WEFT_UNROLL _Pragma("unroll")
#define WEFT_KEEP_LOOP _Pragma("unroll 1")
#else
#define WEFT_ON_GPU 0
#define WEFT_DEVICE inline
#define WEFT_UNROLL
#define WEFT_KEEP_LOOP
#endif

namespace weft::gpu::kernel {

// What a thread moves with one instruction.
struct Pack {
  uint32_t words[4];
};
inline constexpr uint32_t kPackBytes = sizeof(Pack);

// The block.

#if WEFT_ON_GPU

inline constexpr uint32_t kThreads = kGpuThreads;

WEFT_DEVICE uint32_t thread_index() { return threadIdx.x; }
WEFT_DEVICE uint32_t block_index() { return blockIdx.x; }

WEFT_DEVICE void barrier() { __syncthreads(); }

// A barrier that tells all threads whether any of them said true.
WEFT_DEVICE bool any_in_block(bool vote) {
#if defined(__HIP__)
  // HIP's own takes three barriers, and is not said to order global memory. A wavefront of 64 has two bytes.
  constexpr uint32_t kNarrowest = 32;
  __shared__ uint64_t votes[kThreads / kNarrowest / sizeof(uint64_t)];
  reinterpret_cast<unsigned char*>(votes)[thread_index() / kNarrowest] = __any(vote) != 0;
  barrier();
  uint64_t all = 0;
  for (const uint64_t some : votes) all |= some;
  barrier();
  return all != 0;
#else
  return __syncthreads_or(vote) != 0;
#endif
}

#else

inline constexpr uint32_t kThreads = 4;

uint32_t thread_index();
uint32_t block_index();
bool any_in_block(bool vote);
inline void barrier() { any_in_block(false); }

#endif

// Flags. They have the scope of the system, since the other side may be another device or the host.

#if defined(__CUDACC__) && !defined(__HIP__)

template <typename T>
WEFT_DEVICE auto flag_at(const T* word) {
  return cuda::atomic_ref<T, cuda::thread_scope_system>(*const_cast<T*>(word));
}
template <typename T>
WEFT_DEVICE T load_relaxed(const T* word) {
  return flag_at(word).load(cuda::memory_order_relaxed);
}
template <typename T>
WEFT_DEVICE T load_acquire(const T* word) {
  return flag_at(word).load(cuda::memory_order_acquire);
}
template <typename T>
WEFT_DEVICE void store_relaxed(T* word, T value) {
  flag_at(word).store(value, cuda::memory_order_relaxed);
}
template <typename T>
WEFT_DEVICE void store_release(T* word, T value) {
  flag_at(word).store(value, cuda::memory_order_release);
}

#else

template <typename T>
WEFT_DEVICE T load_relaxed(const T* word) {
  T value;
  __atomic_load(word, &value, __ATOMIC_RELAXED);
  return value;
}
template <typename T>
WEFT_DEVICE T load_acquire(const T* word) {
  T value;
  __atomic_load(word, &value, __ATOMIC_ACQUIRE);
  return value;
}
template <typename T>
WEFT_DEVICE void store_relaxed(T* word, T value) {
  __atomic_store(word, &value, __ATOMIC_RELAXED);
}
template <typename T>
WEFT_DEVICE void store_release(T* word, T value) {
  __atomic_store(word, &value, __ATOMIC_RELEASE);
}

#endif

// Sets a word of device memory, and tells whether this thread was the first to. It is the only
// read-modify-write, as those need not work across PCIe.
WEFT_DEVICE bool is_first_to_set(uint32_t* word) {
#if WEFT_ON_GPU
  return atomicExch(word, 1U) == 0;
#else
  return __atomic_exchange_n(word, 1U, __ATOMIC_RELAXED) == 0;
#endif
}

WEFT_DEVICE void fence() {
#if WEFT_ON_GPU
  __threadfence_system();
#else
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

// A release, by a thread that has just called `fence`. The host needs a real one, as TSan ignores fences.
template <typename T>
WEFT_DEVICE void store_after_fence(T* word, T value) {
  WEFT_ON_GPU ? store_relaxed(word, value) : store_release(word, value);
}

// Before a barrier after which another thread releases what this one has read and written. On AMD a release
// waits only for the accesses of its own wavefront.
WEFT_DEVICE void finish_accesses() {
#if defined(__HIP__)
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
#endif
}

// Leaves a comment in the assembly, by which a test finds the loop.
WEFT_DEVICE void mark_bulk_loop() {
#if WEFT_ON_GPU
  asm volatile("// weft: bulk loop");
#endif
}

// Data, time and waiting. A pack's address is a multiple of its size.

#if defined(__HIP__)

using Words = uint32_t __attribute__((ext_vector_type(4)));
using GlobalWords = __attribute__((address_space(1))) Words;

WEFT_DEVICE Pack load_pack(const std::byte* from) {
  const Words words = *(const GlobalWords*)from;
  return {{words.x, words.y, words.z, words.w}};
}
WEFT_DEVICE void store_pack(std::byte* to, const Pack& pack) {
  *(GlobalWords*)to = Words{pack.words[0], pack.words[1], pack.words[2], pack.words[3]};
}

WEFT_DEVICE float from_half(uint16_t bits) { return __builtin_bit_cast(_Float16, bits); }
WEFT_DEVICE uint16_t to_half(float value) {
  return __builtin_bit_cast(uint16_t, static_cast<_Float16>(value));
}

WEFT_DEVICE uint64_t ticks() { return wall_clock64(); }
WEFT_DEVICE void pause() { __builtin_amdgcn_s_sleep(1); }

#elif defined(__CUDACC__)

// Past the first-level cache, as nothing is read twice.
WEFT_DEVICE Pack load_pack(const std::byte* from) {
  const uint4 words = __ldcg(reinterpret_cast<const uint4*>(from));
  return {{words.x, words.y, words.z, words.w}};
}
WEFT_DEVICE void store_pack(std::byte* to, const Pack& pack) {
  __stcg(reinterpret_cast<uint4*>(to), uint4{pack.words[0], pack.words[1], pack.words[2], pack.words[3]});
}

WEFT_DEVICE float from_half(uint16_t bits) { return __half2float(__ushort_as_half(bits)); }
WEFT_DEVICE uint16_t to_half(float value) { return __half_as_ushort(__float2half_rn(value)); }

WEFT_DEVICE uint64_t ticks() {
  uint64_t nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}
WEFT_DEVICE void pause() {}  // A wait's own loads already leave the multiprocessor to others.

#else

Pack load_pack(const std::byte* from);
void store_pack(std::byte* to, const Pack& pack);
uint64_t ticks();
void pause();

#endif

}  // namespace weft::gpu::kernel
