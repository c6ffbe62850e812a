// The only file that hipcc and nvcc compile. The module embeds the result, and loads it by this name.
#include "gpu/kernel/kernel.h"

namespace weft::gpu::kernel {

#if defined(__HIP__)
// Clang would copy an argument to scratch memory before indexing into it.
#define WEFT_IN_PLACE
WEFT_DEVICE const Launch& in_place(const Launch& /*argument*/) {
  return *(const Launch*)__builtin_amdgcn_kernarg_segment_ptr();
}
#else
#define WEFT_IN_PLACE __grid_constant__
WEFT_DEVICE const Launch& in_place(const Launch& argument) { return argument; }
#endif

extern "C" __global__ void __launch_bounds__(kGpuThreads) weft_kernel(const WEFT_IN_PLACE Launch launch) {
  __shared__ uint64_t block[sizeof(Block) / sizeof(uint64_t)];
  run_block(in_place(launch), *reinterpret_cast<Block*>(block));
}

}  // namespace weft::gpu::kernel
