#include "host/windows.h"

#include <algorithm>

#include "link/regions.h"

namespace weft::host {

// A handle ends in the window's number, and begins with what no other communicator's does.
void Windows::add(const std::shared_ptr<Window>& window) {
  const std::lock_guard lock(mutex_);
  window->number = ++last_number_;
  window->handle = link::new_region_handle() << 32 | window->number;
  windows_.emplace(window->number, window);
}

void Windows::remove(const Window& window) {
  const std::lock_guard lock(mutex_);
  windows_.erase(window.number);
}

std::shared_ptr<Window> Windows::numbered(uint32_t number) const {
  const std::lock_guard lock(mutex_);
  const auto found = windows_.find(number);
  return found != windows_.end() ? found->second : nullptr;
}

std::shared_ptr<Window> Windows::find(uint64_t handle, const char* name) const {
  if (handle == 0) fail(ncclInvalidArgument, "{} is NULL", name);
  std::shared_ptr<Window> window = numbered(static_cast<uint32_t>(handle));
  if (!window || window->handle != handle)
    fail(ncclInvalidArgument, "{} {:#x} has been deregistered, or is no window of this communicator", name,
         handle);
  return window;
}

bool Windows::hold(const std::byte* first, size_t bytes) const {
  const std::lock_guard lock(mutex_);
  return std::any_of(windows_.begin(), windows_.end(), [&](const auto& entry) {
    const Window& window = *entry.second;
    const size_t offset = reinterpret_cast<uintptr_t>(first) - reinterpret_cast<uintptr_t>(window.first);
    return offset < window.bytes && bytes <= window.bytes - offset;
  });
}

}  // namespace weft::host
