// The functions that HIP and CUDA's driver have in common, under HIP's names.
#pragma once

#include <algorithm>

#include "gpu/module/library.h"

#if defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_runtime_api.h>
#define WEFT_EITHER(hip, cuda) hip
#else
#include "gpu/module/cuda_names.h"
#define WEFT_EITHER(hip, cuda) cuda
#endif

// The headers' own macros choose a function's revision, so its name is taken after they have expanded.
#define WEFT_QUOTE(name) #name
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define WEFT_CALL_AS(member, function) Call<decltype(::function)> member = {this, WEFT_QUOTE(function)}
#define WEFT_OWN_CALL(function) WEFT_CALL_AS(function, function)
#define WEFT_CALL(hip, cuda) WEFT_CALL_AS(hip, WEFT_EITHER(hip, cuda))

namespace weft::gpu::module {

class Calls {
 public:
  template <typename Signature>
  class Call;

  template <typename... Arguments>
  class Call<hipError_t(Arguments...)> {
   public:
    Call(const Calls* calls, const char* name, bool is_optional = false)
        : calls_(calls),
          name_(name),
          function_(reinterpret_cast<Function>(calls->library_.find(name, is_optional))) {}

    void operator()(Arguments... arguments) const { unless({}, arguments...); }

    // Throws for any error but those expected, and tells whether there was none.
    bool unless(std::initializer_list<hipError_t> expected, Arguments... arguments) const {
      if (function_ == nullptr)
        throw Failure{Result::unsupported, std::string("the runtime has no ") + name_};
      const hipError_t error = function_(arguments...);
      if (error == hipSuccess) return true;
      calls_->forget_error();
      if (std::ranges::count(expected, error) > 0) return false;
      throw Failure{result_of(error), std::string(name_) + ": " + calls_->text_of(error)};
    }

    // For cleaning up, where an earlier failure is the one to report.
    void quietly(Arguments... arguments) const noexcept {
      if (function_ != nullptr && function_(arguments...) != hipSuccess) calls_->forget_error();
    }

   private:
    using Function = hipError_t (*)(Arguments...);

    const Calls* calls_;
    const char* name_;
    Function function_;
  };

  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;

 protected:
  explicit Calls(Library library) : library_(std::move(library)) {}
  ~Calls() = default;

  virtual std::string text_of(hipError_t error) const = 0;
  virtual void forget_error() const noexcept = 0;

  const Library library_;

 public:
  WEFT_CALL(hipGetDeviceCount, cuDeviceGetCount);
  WEFT_CALL(hipDeviceGetName, cuDeviceGetName);
  WEFT_CALL(hipDeviceGetPCIBusId, cuDeviceGetPCIBusId);
  WEFT_CALL(hipDeviceTotalMem, cuDeviceTotalMem);
  WEFT_CALL(hipDeviceGetAttribute, cuDeviceGetAttribute);
  WEFT_CALL(hipDeviceCanAccessPeer, cuDeviceCanAccessPeer);

  WEFT_CALL(hipModuleLoadData, cuModuleLoadData);
  WEFT_CALL(hipModuleUnload, cuModuleUnload);
  WEFT_CALL(hipModuleGetFunction, cuModuleGetFunction);
  WEFT_CALL(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessor);
  WEFT_CALL(hipModuleLaunchKernel, cuLaunchKernel);

  WEFT_CALL(hipMalloc, cuMemAlloc);
  WEFT_CALL(hipFree, cuMemFree);
  WEFT_CALL(hipHostMalloc, cuMemHostAlloc);
  WEFT_CALL(hipHostFree, cuMemFreeHost);
  WEFT_CALL(hipHostRegister, cuMemHostRegister);
  WEFT_CALL(hipHostUnregister, cuMemHostUnregister);
  WEFT_CALL(hipHostGetDevicePointer, cuMemHostGetDevicePointer);
  WEFT_CALL(hipMemsetD8Async, cuMemsetD8Async);
  WEFT_CALL(hipMemGetAddressRange, cuMemGetAddressRange);
  WEFT_CALL(hipIpcGetMemHandle, cuIpcGetMemHandle);
  WEFT_CALL(hipIpcOpenMemHandle, cuIpcOpenMemHandle);
  WEFT_CALL(hipIpcCloseMemHandle, cuIpcCloseMemHandle);

  WEFT_CALL(hipDeviceGetStreamPriorityRange, cuCtxGetStreamPriorityRange);
  WEFT_CALL(hipStreamCreateWithFlags, cuStreamCreate);
  WEFT_CALL(hipStreamCreateWithPriority, cuStreamCreateWithPriority);
  WEFT_CALL(hipStreamDestroy, cuStreamDestroy);
  WEFT_CALL(hipStreamSynchronize, cuStreamSynchronize);
  WEFT_CALL(hipStreamWaitEvent, cuStreamWaitEvent);
  WEFT_CALL(hipEventCreateWithFlags, cuEventCreate);
  WEFT_CALL(hipEventDestroy, cuEventDestroy);
  WEFT_CALL(hipEventRecord, cuEventRecord);
  WEFT_CALL(hipEventQuery, cuEventQuery);

  WEFT_CALL(hipThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode);
  WEFT_CALL(hipStreamBeginCapture, cuStreamBeginCapture);
  WEFT_CALL(hipStreamEndCapture, cuStreamEndCapture);
  WEFT_CALL(hipGraphInstantiateWithFlags, cuGraphInstantiateWithFlags);
  WEFT_CALL(hipGraphLaunch, cuGraphLaunch);
  WEFT_CALL(hipGraphDestroy, cuGraphDestroy);
  WEFT_CALL(hipGraphExecDestroy, cuGraphExecDestroy);

  // CUDA 13's header no longer declares this revision, which its driver keeps.
  using CaptureId = WEFT_EITHER(unsigned long long, cuuint64_t);
  Call<hipError_t(hipStream_t, hipStreamCaptureStatus*, CaptureId*, hipGraph_t*, const hipGraphNode_t**,
                  size_t*)>
      hipStreamGetCaptureInfo_v2{this,
                                 WEFT_EITHER("hipStreamGetCaptureInfo_v2", "cuStreamGetCaptureInfo_v2")};

  // ROCm 5.2 lacks these, but a module built with it may run on a later one.
  Call<hipError_t(void**, void*, void (*)(void*), unsigned, unsigned)> hipUserObjectCreate{
      this, WEFT_EITHER("hipUserObjectCreate", "cuUserObjectCreate"), true};
  Call<hipError_t(void*, unsigned)> hipUserObjectRelease{
      this, WEFT_EITHER("hipUserObjectRelease", "cuUserObjectRelease"), true};
  Call<hipError_t(hipGraph_t, void*, unsigned, unsigned)> hipGraphRetainUserObject{
      this, WEFT_EITHER("hipGraphRetainUserObject", "cuGraphRetainUserObject"), true};
  static constexpr unsigned kNoDestructorSync = 1;
  static constexpr unsigned kMoveReference = 1;

 private:
  static Result result_of(hipError_t error) {
    if (error == hipErrorOutOfMemory) return Result::out_of_memory;
    if (error == hipErrorNoDevice) return Result::no_device;
    if (error == hipErrorNoBinaryForGpu) return Result::no_kernel;
    return error == hipErrorNotSupported ? Result::unsupported : Result::failed;
  }
};

inline hipDeviceptr_t device_address(const void* pointer) {
  return reinterpret_cast<hipDeviceptr_t>(const_cast<void*>(pointer));
}

}  // namespace weft::gpu::module
