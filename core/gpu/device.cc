#include "gpu/device.h"

#include <link.h>

#include <atomic>

#include "base/log.h"
#include "plugin/discovery.h"

namespace weft::gpu {
namespace {

using params::DeviceKind;

bool is_loaded(std::string_view file) {
  const auto visit = [](dl_phdr_info* library, size_t /*size*/, void* wanted) {
    const std::string_view path = library->dlpi_name;
    return path.substr(path.rfind('/') + 1).starts_with(*static_cast<std::string_view*>(wanted)) ? 1 : 0;
  };
  return dl_iterate_phdr(visit, &file) != 0;
}

// Python wheels add a hash to the names. A program that has CUDA's runtime linked in shows only the driver's
// library.
bool has_runtime(DeviceKind kind) {
  return kind == DeviceKind::hip ? is_loaded("libamdhip64")
                                 : is_loaded("libcudart") || is_loaded("libcuda.so");
}

// Libraries are never unmapped, so the table lasts.
const Module& load_module(const char* kind) {
  const std::string file = fmt::format("libweft-gpu-{}.so", kind);
  try {
    const auto library = plugin::Library::open(plugin::everywhere({file}));
    const auto* module = static_cast<const Module*>(library.symbol(kModuleSymbol));
    if (module == nullptr || module->revision != kModuleRevision)
      fail(ncclInvalidUsage, "{} is not from this build of Weft", library.path());
    return *module;
  } catch (const Error& error) {
    fail(error.code(), "cannot load the {} module: {}", kind, error.what());
  }
}

std::string cause_of(Result result, const Module& module) {
  const char* meaning = result == Result::no_driver       ? "there is no driver; "
                        : result == Result::no_device     ? "there is no device; "
                        : result == Result::no_kernel     ? "the module has no kernel for it; "
                        : result == Result::out_of_memory ? "out of memory; "
                                                          : "";
  return fmt::format("{}{}", meaning, module.last_error());
}

}  // namespace

std::optional<Device> Device::choose(std::optional<int> number, std::optional<DeviceKind> asked) {
  params::kDevice.forget();  // A process may have communicators of several kinds.
  const DeviceKind wanted = asked ? *asked : params::kDevice.get();
  if (wanted == DeviceKind::host) return std::nullopt;
  if (wanted != DeviceKind::automatic) return open(wanted, number);
  for (const DeviceKind kind : {DeviceKind::hip, DeviceKind::cuda}) {
    if (!has_runtime(kind)) continue;
    try {
      open(kind, 0);
    } catch (const Error& error) {
      // Without the module nobody knows whether there is a device, and with it buffers that the host cannot
      // read.
      static constinit std::atomic<bool> warned = false;
      const std::string text = fmt::format("the program has loaded a GPU runtime, but {}", error.what());
      if (error.code() == ncclInvalidUsage && !warned.exchange(true)) {
        log::warn("{}; buffers must be host memory, which WEFT_DEVICE=host confirms", text);
      } else {
        log::info(NCCL_INIT, "{}", text);
      }
      continue;
    }
    return open(kind, number);
  }
  return std::nullopt;
}

Device Device::open(DeviceKind kind, std::optional<int> number) {
  const char* word = params::kDeviceWords[static_cast<size_t>(kind)];
  Device device(load_module(word), kind);
  const Module& module = device.module();
  Result result = module.device_count(&device.count_);
  if (result == Result::success && !number) result = module.current_device(&device.number_);
  if (result != Result::success)
    fail(ncclUnhandledCudaError, "cannot use a {} device: {}", word, cause_of(result, module));
  device.number_ = number.value_or(device.number_);
  if (device.number_ >= device.count_)
    fail(ncclInvalidArgument, "there is no {}: this process sees {}", device.name(), device.count_);
  return device;
}

std::string Device::name() const { return fmt::format("{} device {}", kind(), number_); }

void Device::check(std::string_view action, Result result) const {
  if (result != Result::success)
    fail(ncclUnhandledCudaError, "cannot {} on {}: {}", action, name(), cause_of(result, *module_));
}

void Device::expect_reachable(const void* pointer, const char* argument) const {
  const PointerInfo where = locate(pointer);
  if (where.residence == Residence::unreachable) {
    fail(ncclInvalidArgument,
         "{} {} is host memory that {} cannot reach; pass device or pinned memory, or set WEFT_DEVICE=host",
         argument, pointer, name());
  }
  if (where.residence == Residence::device && where.device != number_) {
    fail(ncclInvalidArgument, "{} {} is on {} device {}, but the communicator is on {}", argument, pointer,
         kind(), where.device, name());
  }
}

uint64_t Device::capture_of(Stream stream) const {
  uint64_t capture = 0;
  call("use the stream", &Module::capture_of, stream, &capture);
  return capture;
}

PointerInfo Device::locate(const void* pointer) const {
  PointerInfo info{};
  check("look up a pointer", module_->locate(pointer, &info));
  return info;
}

}  // namespace weft::gpu
