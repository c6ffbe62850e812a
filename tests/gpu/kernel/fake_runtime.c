// The calls' real types are checked when a module is compiled. Here a handle is a void*, and arguments that
// are of no interest are left out.
#include "fake_runtime.h"

#include <stdint.h>
#include <string.h>

#pragma GCC visibility push(default)

struct FakeRuntime fake_runtime;
static struct FakeRuntime* const state = &fake_runtime;
static char memory[1024];
static int outer_device;
static void (*destructor)(void*);
static void* user_data;

enum { kRelaxed = 2, kUnknownError = 999 };

static int call(void) { return state->calls_until_failure-- == 0 ? state->last_error = kUnknownError : 0; }

static int make(void** handle) {
  if (call() != 0) return kUnknownError;
  if (handle != NULL) *handle = memory;
  state->unsafe_calls += state->capture_mode != kRelaxed;
  ++state->held;
  return 0;
}

static int unmake(void) {
  --state->held;
  return 0;
}

#define ONE(name, parameters, ...) \
  int name parameters { __VA_ARGS__; }
#define BOTH(hip, cuda, parameters, ...) ONE(hip, parameters, __VA_ARGS__) ONE(cuda, parameters, __VA_ARGS__)
#define PLAIN(hip, cuda) BOTH(hip, cuda, (void), return call())
#define MAKES(hip, cuda) BOTH(hip, cuda, (void** handle), return make(handle))
#define UNMAKES(hip, cuda) BOTH(hip, cuda, (void), return unmake())
#define GIVES(hip, cuda, value) BOTH(hip, cuda, (int* result), *result = (value); return call())

// clang-format off
GIVES(hipGetDeviceCount, cuDeviceGetCount, 2)
GIVES(hipDeviceCanAccessPeer, cuDeviceCanAccessPeer, 1)
MAKES(hipMalloc, cuMemAlloc_v2)
MAKES(hipHostMalloc, cuMemHostAlloc)
MAKES(hipIpcOpenMemHandle, cuIpcOpenMemHandle_v2)
MAKES(hipStreamCreateWithFlags, cuStreamCreate)
MAKES(hipEventCreateWithFlags, cuEventCreate)
MAKES(hipGraphInstantiateWithFlags, cuGraphInstantiateWithFlags)
UNMAKES(hipFree, cuMemFree_v2)
UNMAKES(hipHostFree, cuMemFreeHost)
UNMAKES(hipHostUnregister, cuMemHostUnregister)
UNMAKES(hipIpcCloseMemHandle, cuIpcCloseMemHandle)
UNMAKES(hipModuleUnload, cuModuleUnload)
UNMAKES(hipStreamDestroy, cuStreamDestroy_v2)
UNMAKES(hipEventDestroy, cuEventDestroy_v2)
UNMAKES(hipGraphDestroy, cuGraphDestroy)
UNMAKES(hipGraphExecDestroy, cuGraphExecDestroy)
PLAIN(hipDeviceGetName, cuDeviceGetName)
PLAIN(hipDeviceGetPCIBusId, cuDeviceGetPCIBusId)
PLAIN(hipDeviceTotalMem, cuDeviceTotalMem_v2)
PLAIN(hipDeviceEnablePeerAccess, cuCtxEnablePeerAccess)
PLAIN(hipHostGetDevicePointer, cuMemHostGetDevicePointer_v2)
PLAIN(hipMemsetD8Async, cuMemsetD8Async)
PLAIN(hipMemcpyAsync, cuMemcpyAsync)
PLAIN(hipIpcGetMemHandle, cuIpcGetMemHandle)
PLAIN(hipDeviceGetStreamPriorityRange, cuCtxGetStreamPriorityRange)
PLAIN(hipStreamSynchronize, cuStreamSynchronize)
PLAIN(hipStreamWaitEvent, cuStreamWaitEvent)
PLAIN(hipEventRecord, cuEventRecord)
PLAIN(hipStreamBeginCapture, cuStreamBeginCapture_v2)
PLAIN(hipGraphLaunch, cuGraphLaunch)
PLAIN(hipGraphRetainUserObject, cuGraphRetainUserObject)
BOTH(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessor,
     (int* blocks), *blocks = 2; return 0)
BOTH(hipHostRegister, cuMemHostRegister_v2, (void), return make(NULL))
BOTH(hipEventQuery, cuEventQuery, (void), return state->last_error = state->query_result)
BOTH(hipMemGetAddressRange, cuMemGetAddressRange_v2, (void** base), *base = memory; return call())
BOTH(hipModuleGetFunction, cuModuleGetFunction, (void** function), *function = memory; return call())
BOTH(hipStreamCreateWithPriority, cuStreamCreateWithPriority, (void** stream), *stream = memory; return call())
BOTH(hipStreamEndCapture, cuStreamEndCapture, (void* stream, void** graph), return make(stream ? graph : NULL))
BOTH(hipModuleLoadData, cuModuleLoadData, (void** module, const char* image),
     state->image = image; return make(module))
BOTH(hipThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode, (int* mode),
     const int old = state->capture_mode; state->capture_mode = *mode; *mode = old; return 0)
BOTH(hipStreamGetCaptureInfo_v2, cuStreamGetCaptureInfo_v2, (void* stream, int* status),
     *status = stream != NULL && state->is_capturing; return call())
BOTH(hipModuleLaunchKernel, cuLaunchKernel, (void* kernel, unsigned x, unsigned y, unsigned z, unsigned threads),
     state->launch_device = state->device; state->blocks = x * y * z; state->threads = threads;
     return kernel != NULL ? call() : kUnknownError)
BOTH(hipUserObjectCreate, cuUserObjectCreate, (void** object, void* data, void (*destroy)(void*)),
     *object = user_data = data; destructor = destroy; return call())
BOTH(hipUserObjectRelease, cuUserObjectRelease, (void), destructor(user_data); return 0)

ONE(hipRuntimeGetVersion, (int* version), *version = state->version; return 0)
ONE(hipGetLastError, (void), const int error = state->last_error; state->last_error = 0; return error)
ONE(hipGetDevice, (int* device), *device = state->device; return 0)
ONE(hipSetDevice, (int device), state->device = device; return 0)
ONE(hipDeviceGetAttribute, (int* value), *value = 10; return 0)
ONE(hipExtMallocWithFlags, (void** handle), return make(handle))
ONE(hipPointerGetAttributes, (int* type), *type = state->pointer_type; return 0)
const char* hipGetErrorString(void) { return "as told"; }
BOTH(hipGetDeviceProperties, hipGetDevicePropertiesR0600, (char* properties),
     strcpy(properties + state->architecture_offset, state->architecture); return call())

ONE(cuInit, (void), return 0)
ONE(cuGetErrorString, (int error, const char** text), *text = error != 0 ? "as told" : ""; return 0)
ONE(cuDevicePrimaryCtxRetain, (intptr_t* context, int device), *context = device + 1; return 0)
ONE(cuCtxGetCurrent, (intptr_t* context), *context = state->device + 1; return 0)
ONE(cuCtxSetCurrent, (intptr_t context), state->device = (int)context - 1; return 0)
ONE(cuCtxPushCurrent_v2, (intptr_t context), outer_device = state->device; return cuCtxSetCurrent(context))
ONE(cuCtxPopCurrent_v2, (void), state->device = outer_device; return 0)
ONE(cuCtxGetDevice, (int* device), *device = state->device; return 0)
ONE(cuDeviceGetAttribute, (int* value, int name), *value = name == 75 ? state->capability : name == 76 ? 0 : 10; return 0)
ONE(cuPointerGetAttributes, (unsigned count, const int* names, int** values),
    for (unsigned i = 0; i < count; ++i) *values[i] = names[i] == 2 ? state->pointer_type : 0; return 0)
// clang-format on
