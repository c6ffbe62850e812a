#include "gpu/allocator.h"

#include <map>

#include <weft/detail/per_process.hpp>
#include "base/error.h"

namespace weft::gpu {
namespace {

struct UsersMemory {
  std::mutex mutex;
  std::map<void*, Device> devices;
};

}  // namespace

void* allocate_for_user(const Device& device, size_t bytes) {
  void* memory = nullptr;
  device.call(fmt::format("allocate {} bytes", bytes), &Module::allocate, Memory::device, bytes, &memory);
  auto& all = per_process<UsersMemory>();
  const std::lock_guard lock(all.mutex);
  all.devices.emplace(memory, device);
  return memory;
}

bool release_for_user(void* address) {
  auto& all = per_process<UsersMemory>();
  std::unique_lock lock(all.mutex);
  const auto entry = all.devices.extract(address);
  lock.unlock();
  if (entry) entry.mapped().call("free memory", &Module::release, Memory::device, address);
  return !entry.empty();
}

}  // namespace weft::gpu
