// HIP's types and constants, for CUDA's driver API. Every copy of CUDA's runtime, static ones too, is a layer
// over the process's one driver library, and shares its contexts, streams and memory.
#pragma once

#include <cuda.h>

using hipDeviceptr_t = CUdeviceptr;
using hipError_t = CUresult;
using hipEvent_t = CUevent;
using hipFunction_t = CUfunction;
using hipGraph_t = CUgraph;
using hipGraphExec_t = CUgraphExec;
using hipGraphNode_t = CUgraphNode;
using hipIpcMemHandle_t = CUipcMemHandle;
using hipModule_t = CUmodule;
using hipStream_t = CUstream;
using hipStreamCaptureMode = CUstreamCaptureMode;
using hipStreamCaptureStatus = CUstreamCaptureStatus;

inline constexpr auto hipSuccess = CUDA_SUCCESS;
inline constexpr auto hipErrorCapturedEvent = CUDA_ERROR_CAPTURED_EVENT;
inline constexpr auto hipErrorNoBinaryForGpu = CUDA_ERROR_NO_BINARY_FOR_GPU;
inline constexpr auto hipErrorNoDevice = CUDA_ERROR_NO_DEVICE;
inline constexpr auto hipErrorNotReady = CUDA_ERROR_NOT_READY;
inline constexpr auto hipErrorNotSupported = CUDA_ERROR_NOT_SUPPORTED;
inline constexpr auto hipErrorOutOfMemory = CUDA_ERROR_OUT_OF_MEMORY;
inline constexpr auto hipErrorPeerAccessAlreadyEnabled = CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
inline constexpr auto hipErrorStreamCaptureUnsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;

inline constexpr auto hipDeviceAttributeMultiprocessorCount = CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
inline constexpr auto hipStreamCaptureModeRelaxed = CU_STREAM_CAPTURE_MODE_RELAXED;
inline constexpr auto hipStreamCaptureStatusNone = CU_STREAM_CAPTURE_STATUS_NONE;
inline constexpr auto hipStreamCaptureStatusInvalidated = CU_STREAM_CAPTURE_STATUS_INVALIDATED;

inline constexpr unsigned hipEventDisableTiming = CU_EVENT_DISABLE_TIMING;
inline constexpr unsigned hipHostMallocCoherent = 0;  // It always is.
inline constexpr unsigned hipHostMallocMapped = CU_MEMHOSTALLOC_DEVICEMAP;
inline constexpr unsigned hipHostMallocPortable = CU_MEMHOSTALLOC_PORTABLE;
inline constexpr unsigned hipHostRegisterMapped = CU_MEMHOSTREGISTER_DEVICEMAP;
inline constexpr unsigned hipHostRegisterPortable = CU_MEMHOSTREGISTER_PORTABLE;
inline constexpr unsigned hipIpcMemLazyEnablePeerAccess = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;
inline constexpr unsigned hipStreamNonBlocking = CU_STREAM_NON_BLOCKING;
