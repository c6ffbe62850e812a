#include "support/device.h"

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <map>
#include <mutex>

#include <weft/detail/per_process.hpp>
#include "gpu/emulator/emulator.h"

namespace weft::test {
namespace {

constexpr std::array<std::string_view, 4> kDeviceNames{"host", "emulated", "hip", "cuda"};

const char* device_name() { return kDeviceNames[static_cast<size_t>(device_in_use())].data(); }

Device named_device() {
  const char* name = std::getenv("TEST_DEVICE");
  const auto* found = std::find(kDeviceNames.begin(), kDeviceNames.end(), name != nullptr ? name : "host");
  if (found == kDeviceNames.end()) {
    std::fprintf(stderr, "TEST_DEVICE is '%s', not host, emulated, hip or cuda\n", name);
    _exit(2);
  }
  return static_cast<Device>(found - kDeviceNames.begin());
}

Device& chosen_device() {
  static Device device = named_device();
  return device;
}

[[noreturn]] void end_without_gpu(const char* cause) {
  ADD_FAILURE() << "cannot use a " << device_name() << " device: " << cause;
  _exit(1);
}

const gpu::Module& bundled_module() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(ncclGetVersion), &library);
  const std::string folder = std::filesystem::path(library.dli_fname).parent_path();
  void* module = dlopen((folder + "/weft/libweft-gpu-" + device_name() + ".so").c_str(), RTLD_NOW);
  if (module == nullptr) end_without_gpu(dlerror());
  return *static_cast<const gpu::Module*>(dlsym(module, gpu::kModuleSymbol));
}

struct SpareMemory {
  std::mutex mutex;
  std::multimap<std::tuple<int, gpu::Memory, size_t>, std::byte*> blocks;
};

}  // namespace

Device device_in_use() { return chosen_device(); }

void use_device(Device device) {
  chosen_device() = device;
  if (device == Device::emulated) {
    emulator::select();
  } else if (on_gpu()) {
    setenv("WEFT_DEVICE", device_name(), 1);
  }
}

const gpu::Module& runtime() {
  static const gpu::Module& module =
      device_in_use() == Device::emulated ? emulator::module() : bundled_module();
  return module;
}

void expect_done(gpu::Result result, const char* file, int line) {
  if (result != gpu::Result::success) ADD_FAILURE_AT(file, line) << runtime().last_error();
}

int device_of_rank(int rank) {
  if (!on_gpu()) return -1;
  int count = 0;
  if (runtime().device_count(&count) != gpu::Result::success) end_without_gpu(runtime().last_error());
  return rank % count;
}

int current_device() {
  int device = -1;
  if (on_gpu()) expect_done(runtime().current_device(&device));
  return device;
}

void set_device(int device) {
  if (!on_gpu()) return;
  gpu::DeviceInfo info{};
  if (runtime().prepare(device, &info) != gpu::Result::success) end_without_gpu(runtime().last_error());
  expect_done(runtime().set_device(device));
}

std::shared_ptr<std::byte> borrow_gpu_memory(int device, gpu::Memory kind, size_t bytes) {
  const size_t size = std::bit_ceil(std::max<size_t>(bytes, 4096));
  const std::tuple key(device, kind, size);
  auto& spare = per_process<SpareMemory>();
  std::unique_lock lock(spare.mutex);
  const auto found = spare.blocks.extract(key);
  lock.unlock();
  void* block = found ? found.mapped() : nullptr;
  if (!found && runtime().allocate(device, kind, size, &block) != gpu::Result::success)
    end_without_gpu(runtime().last_error());
  return {static_cast<std::byte*>(block), [&spare, key](std::byte* returned) {
            const std::lock_guard returning(spare.mutex);
            spare.blocks.emplace(key, returned);
          }};
}

void free_spare_gpu_memory() {
  auto& spare = per_process<SpareMemory>();
  const std::lock_guard lock(spare.mutex);
  for (const auto& [key, block] : std::exchange(spare.blocks, {}))
    expect_done(runtime().release(std::get<0>(key), std::get<1>(key), block));
}

size_t gpu_objects() {
  if (device_in_use() != Device::emulated) return 0;
  const emulator::Holdings held = emulator::control().holdings();
  return held.allocations + held.pins + held.openings + held.streams + held.events + held.graphs + held.tasks;
}

}  // namespace weft::test
