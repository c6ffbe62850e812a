/* Weft's nccl.h for programs that were written for NCCL or RCCL. docs/install.md has the details. */
#ifndef WEFT_DROP_IN_NCCL_H_
#define WEFT_DROP_IN_NCCL_H_

/* They count on this header to bring in their GPU runtime. */
#if defined(__HIP__) || defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>
#elif __has_include(<cuda_runtime.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#if __has_include(<cuda_fp8.h>)
#include <cuda_fp8.h>
#endif
#endif

#include "../../../../include/nccl.h"

/* They take 2.28 or later to mean that there is an nccl_device.h, and Weft has no device API. */
#undef NCCL_MINOR
#undef NCCL_PATCH
#undef NCCL_VERSION_CODE
#define NCCL_MINOR 27
#define NCCL_PATCH 7
#define NCCL_VERSION_CODE 22707

#endif
