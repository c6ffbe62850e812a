// What CUDA's driver does in its own way. A thread's current device is that of its current context, and the
// module works in the primary contexts, as CUDA's runtime does.
#pragma once

#include <atomic>
#include <iterator>
#include <vector>

#include "gpu/module/calls.h"

namespace weft::gpu::module {

class Runtime final : public Calls {
 public:
  static constexpr const char* kName = "cuda";

  Runtime() : Calls(Library("libcuda.so", {"libcuda.so.1"})) {
    try {
      cuInit(0);
    } catch (Failure& failure) {
      if (failure.result != Result::no_device) failure.result = Result::no_driver;
      throw;
    }
    int count = 0;
    hipGetDeviceCount(&count);
    contexts_ = std::vector<std::atomic<CUcontext>>(count);
  }

  int device_count() const { return static_cast<int>(contexts_.size()); }

  int current_device() const {
    CUcontext context = nullptr;
    cuCtxGetCurrent(&context);
    CUdevice device = 0;
    if (context != nullptr) cuCtxGetDevice(&device);
    return device;
  }

  void set_device(int device) const { cuCtxSetCurrent(context(device)); }

  // Makes a device current while it lasts. A thread that had no context is left with none.
  class OnDevice {
   public:
    OnDevice(const Runtime& runtime, int device) : runtime_(runtime) {
      runtime_.cuCtxPushCurrent(runtime_.context(device));
    }
    OnDevice(const OnDevice&) = delete;
    OnDevice& operator=(const OnDevice&) = delete;
    ~OnDevice() {
      CUcontext popped = nullptr;
      runtime_.cuCtxPopCurrent.quietly(&popped);
    }

   private:
    const Runtime& runtime_;
  };

  std::string architecture(int device) const { return "sm_" + std::to_string(capability(device)); }

  void check_kernel(int device) const {
    if (capability(device) >= WEFT_OLDEST_ARCHITECTURE) return;
    throw Failure{Result::no_kernel, "it is an " + architecture(device) +
                                         ", and the oldest built for is sm_" +
                                         std::to_string(WEFT_OLDEST_ARCHITECTURE)};
  }

  static uint64_t ticks_per_second(int /*device*/) { return 1'000'000'000; }
  static bool is_insular(int /*device*/) { return false; }
  static bool captures() { return true; }

  void enable_peer(int peer) const {
    cuCtxEnablePeerAccess.unless({hipErrorPeerAccessAlreadyEnabled}, context(peer), 0);
  }

  void* allocate_shared(size_t bytes) const {
    CUdeviceptr memory = 0;
    hipMalloc(&memory, bytes);
    return reinterpret_cast<void*>(memory);
  }

  // This needs no context, and gives zeros for a pointer that the driver does not know.
  PointerInfo locate(const void* pointer) const {
    CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    unsigned type = 0;
    unsigned is_managed = 0;
    int device = 0;
    void* values[] = {&type, &is_managed, &device};
    cuPointerGetAttributes(std::size(names), names, values, device_address(pointer));
    if (is_managed != 0) return {Residence::managed};
    if (type == CU_MEMORYTYPE_DEVICE) return {Residence::device, device};
    return {type == CU_MEMORYTYPE_HOST ? Residence::host : Residence::unreachable};
  }

  void enqueue_copy(void* to, const void* from, size_t bytes, hipStream_t stream) const {
    cuMemcpyAsync(device_address(to), device_address(from), bytes, stream);
  }

 private:
  // Retained for good, so it does no harm if two threads both do it.
  CUcontext context(int device) const {
    CUcontext primary = contexts_.at(device);
    if (primary == nullptr) {
      cuDevicePrimaryCtxRetain(&primary, device);
      contexts_[device] = primary;
    }
    return primary;
  }

  int capability(int device) const {
    int major = 0;
    int minor = 0;
    hipDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    hipDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    return 10 * major + minor;
  }

  std::string text_of(hipError_t error) const override {
    const char* text = nullptr;
    cuGetErrorString.quietly(error, &text);
    return text != nullptr ? text : "error " + std::to_string(error);
  }

  void forget_error() const noexcept override {}  // The driver keeps none.

  WEFT_OWN_CALL(cuInit);
  WEFT_OWN_CALL(cuGetErrorString);
  WEFT_OWN_CALL(cuDevicePrimaryCtxRetain);
  WEFT_OWN_CALL(cuCtxGetCurrent);
  WEFT_OWN_CALL(cuCtxSetCurrent);
  WEFT_OWN_CALL(cuCtxPushCurrent);
  WEFT_OWN_CALL(cuCtxPopCurrent);
  WEFT_OWN_CALL(cuCtxGetDevice);
  WEFT_OWN_CALL(cuCtxEnablePeerAccess);
  WEFT_OWN_CALL(cuPointerGetAttributes);
  WEFT_OWN_CALL(cuMemcpyAsync);
  mutable std::vector<std::atomic<CUcontext>> contexts_;
};

}  // namespace weft::gpu::module
