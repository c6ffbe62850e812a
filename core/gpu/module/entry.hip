// The only file that hipcc and nvcc compile. The module embeds the result, and loads it by this name.
#include "gpu/kernel/kernel.h"

// Left to themselves, compilers copy an argument to scratch memory before they index into it.
#if defined(__HIP__)
#define WEFT_GRID_CONSTANT
#define WEFT_IN_PLACE(launch) (*(const Launch*)__builtin_amdgcn_kernarg_segment_ptr())
#else
#define WEFT_GRID_CONSTANT __grid_constant__
#define WEFT_IN_PLACE(launch) launch
#endif

namespace weft::gpu::kernel {

extern "C" __global__ void __launch_bounds__(kThreads) weft_kernel(const WEFT_GRID_CONSTANT Launch launch) {
  __shared__ uint64_t block[sizeof(Block) / sizeof(uint64_t)];
  run_block(WEFT_IN_PLACE(launch), *reinterpret_cast<Block*>(block));
}

}  // namespace weft::gpu::kernel
