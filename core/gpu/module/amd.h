// What HIP does in its own way. The runtime may be of a later version than the headers.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "gpu/module/calls.h"

#define WEFT_HIP_SONAME(major) "libamdhip64.so." WEFT_QUOTE(major)

namespace weft::gpu::module {

class Runtime final : public Calls {
 public:
  static constexpr const char* kName = "hip";

  // A copy that is bundled with a Python package has a name such as libamdhip64-1a2b3c.so.6.
  Runtime()
      : Calls(Library("libamdhip64", {WEFT_HIP_SONAME(HIP_VERSION_MAJOR),
                                      WEFT_HIP_LIBRARIES "/" WEFT_HIP_SONAME(HIP_VERSION_MAJOR)})) {
    try {
      hipGetDeviceCount(&device_count_);
    } catch (const Failure& failure) {
      if (access("/dev/kfd", R_OK | W_OK) == 0) throw;
      const std::string cause = std::strerror(errno);
      throw Failure{Result::no_driver, failure.message + " (/dev/kfd: " + cause + ")"};
    }
    hipRuntimeGetVersion(&version_);
  }

  int device_count() const { return device_count_; }

  int current_device() const {
    int device = 0;
    hipGetDevice(&device);
    return device;
  }

  void set_device(int device) const { hipSetDevice(device); }

  // Makes a device current while it lasts.
  class OnDevice {
   public:
    OnDevice(const Runtime& runtime, int device)
        : runtime_(runtime), previous_(runtime.current_device()), has_changed_(previous_ != device) {
      if (has_changed_) runtime_.hipSetDevice(device);
    }
    OnDevice(const OnDevice&) = delete;
    OnDevice& operator=(const OnDevice&) = delete;
    ~OnDevice() {
      if (has_changed_) runtime_.hipSetDevice.quietly(previous_);
    }

   private:
    const Runtime& runtime_;
    int previous_;
    bool has_changed_;
  };

  std::string architecture(int device) const {
    hipDeviceProp_t properties{};
    hipGetDeviceProperties(&properties, device);
    const std::string_view name = properties.gcnArchName;  // Such as gfx90a:sramecc+:xnack-.
    return std::string(name.substr(0, name.find(':')));
  }

  // Some versions abort the process when they are given code for other devices only.
  void check_kernel(int device) const {
    const std::string name = architecture(device);
    if (std::string_view(" " WEFT_ARCHITECTURES " ").find(' ' + name + ' ') != std::string_view::npos) return;
    throw Failure{Result::no_kernel,
                  "it is a " + name + ", and WEFT_HIP_ARCHITECTURES was " WEFT_ARCHITECTURES};
  }

  uint64_t ticks_per_second(int device) const {
    // hipDeviceAttributeWallClockRate, which older versions lack.
    const auto rate = static_cast<hipDeviceAttribute_t>(hipDeviceAttributeFineGrainSupport + 1);
    int kilohertz = 0;
    hipDeviceGetAttribute.quietly(&kilohertz, rate, device);
    if (kilohertz <= 0) kilohertz = architecture(device).starts_with("gfx90") ? 25'000 : 100'000;
    return uint64_t{1000} * kilohertz;
  }

  // Others would need their host data path flushed after a peer's writes, and no fence writes back their L2.
  bool is_insular(int device) const {
    const std::string name = architecture(device);
    return name != "gfx90a" && !name.starts_with("gfx94") && !name.starts_with("gfx95");
  }

  // ROCm 5.2 runs a module's kernel at once although its stream is being captured.
  bool captures() const { return version_ >= version(5, 7); }

  void enable_peer(int peer) const {
    hipDeviceEnablePeerAccess.unless({hipErrorPeerAccessAlreadyEnabled}, peer, 0);
  }

  // Other devices' writes to ordinary memory need not be seen until the kernel has ended.
  void* allocate_shared(size_t bytes) const {
    void* memory = nullptr;
    hipExtMallocWithFlags.unless({hipErrorOutOfMemory}, &memory, bytes, hipDeviceMallocFinegrained);
    if (memory != nullptr) return memory;
    throw Failure{Result::out_of_memory,
                  "hipExtMallocWithFlags gave no fine-grained memory (a PCIe card may need "
                  "HSA_FORCE_FINE_GRAIN_PCIE=1)"};
  }

  PointerInfo locate(const void* pointer) const {
    hipPointerAttribute_t attributes{};
    if (!hipPointerGetAttributes.unless({hipErrorInvalidValue}, &attributes, pointer)) return {};
    if (attributes.isManaged != 0) return {Residence::managed};
    // ROCm 6 renamed the first field, and put "unregistered" before its values.
    int type = 0;
    std::memcpy(&type, &attributes, sizeof type);
    if (version_ >= version(6, 0)) --type;
    if (type == 1) return {Residence::device, attributes.device};
    // Registered memory may have another address on the device.
    return {type == 0 && attributes.devicePointer == pointer ? Residence::host : Residence::unreachable};
  }

  void enqueue_copy(void* to, const void* from, size_t bytes, hipStream_t stream) const {
    hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream);
  }

 private:
  static constexpr int version(int major, int minor) { return major * 10'000'000 + minor * 100'000; }

  std::string text_of(hipError_t error) const override { return error_string_(error); }

  // The thread's last error is shared with the program, which would take ours for its own.
  void forget_error() const noexcept override { static_cast<void>(take_last_error_()); }

  decltype(&::hipGetErrorString) error_string_ =
      reinterpret_cast<decltype(error_string_)>(library_.find("hipGetErrorString", false));
  decltype(&::hipGetLastError) take_last_error_ =
      reinterpret_cast<decltype(take_last_error_)>(library_.find("hipGetLastError", false));
  WEFT_OWN_CALL(hipRuntimeGetVersion);
  WEFT_OWN_CALL(hipGetDevice);
  WEFT_OWN_CALL(hipSetDevice);
  WEFT_OWN_CALL(hipGetDeviceProperties);
  WEFT_OWN_CALL(hipDeviceEnablePeerAccess);
  WEFT_OWN_CALL(hipExtMallocWithFlags);
  WEFT_OWN_CALL(hipPointerGetAttributes);
  WEFT_OWN_CALL(hipMemcpyAsync);
  int device_count_ = 0;
  int version_ = 0;
};

}  // namespace weft::gpu::module
