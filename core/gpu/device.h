// Finds the GPU that a communicator runs on, and the module that drives it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/params.h"
#include "gpu/module.h"

namespace weft::gpu {

// One GPU, as this process numbers it.
class Device {
 public:
  // One of that kind, or else of WEFT_DEVICE's; nothing for the host. Without a number it is the thread's
  // current device.
  static std::optional<Device> choose(std::optional<int> number = std::nullopt,
                                      std::optional<params::DeviceKind> asked = std::nullopt);

  // Throws with the cause if there is no module, no driver or no such device.
  static Device open(params::DeviceKind kind, std::optional<int> number = std::nullopt);

  const Module& module() const { return *module_; }
  const char* kind() const { return params::kDeviceWords[static_cast<size_t>(kind_)]; }
  int number() const { return number_; }
  int count() const { return count_; }  // Of its kind.
  std::string name() const;             // Such as "hip device 0".

  // For the module's entries that take a device first.
  template <typename Entry, typename... Args>
  Result attempt(Entry Module::*entry, Args... args) const {
    return (module_->*entry)(number_, args...);
  }
  template <typename Entry, typename... Args>
  void call(std::string_view action, Entry Module::*entry, Args... args) const {
    check(action, attempt(entry, args...));
  }

  // Throws ncclUnhandledCudaError as "cannot <action> on <device>: <cause>".
  void check(std::string_view action, Result result) const;

  uint64_t capture_of(Stream stream) const;  // 0 if it is in none.
  PointerInfo locate(const void* pointer) const;

  // Throws ncclInvalidArgument unless the memory is this device's, pinned or managed.
  void expect_reachable(const void* pointer, const char* argument) const;

  bool operator==(const Device&) const = default;

 private:
  Device(const Module& module, params::DeviceKind kind) : module_(&module), kind_(kind) {}

  const Module* module_;
  params::DeviceKind kind_;
  int number_ = 0;
  int count_ = 0;
};

}  // namespace weft::gpu
