// Allocating and registering buffers.
#include "api/boundary.h"
#include "gpu/allocator.h"
#include "link/allocator.h"
#include "plugin/env.h"

using namespace weft;
using namespace weft::api;

ncclResult_t ncclMemAlloc(void** ptr, size_t size) {
  return c_boundary([&] {
    *non_null(ptr, "ptr") = nullptr;
    if (size > PTRDIFF_MAX) fail(ncclInvalidArgument, "size {} is more bytes than memory can hold", size);
    if (size == 0) return;
    plugin::refresh_settings();
    const auto device = gpu::Device::choose();
    *ptr = device ? gpu::allocate_for_user(*device, size) : link::allocate(size);
  });
}

ncclResult_t ncclMemFree(void* ptr) {
  return c_boundary([&] {
    if (ptr != nullptr && !gpu::release_for_user(ptr)) link::deallocate(ptr);
  });
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void* buff, size_t size, void** handle) {
  return c_boundary([&] {
    const Comms::Ref ref = initialized(comm);
    *non_null(handle, "handle") = nullptr;
    if (size == 0) return;
    if (buff == nullptr) fail(ncclInvalidArgument, "buff is NULL, but size is {}", size);
    if (const gpu::Device* device = ref->device()) device->expect_reachable(buff, "buff");
    *handle = reinterpret_cast<void*>(ref->add_region(static_cast<const std::byte*>(buff), size));
  });
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* handle) {
  return c_boundary([&] {
    const Comms::Ref ref = initialized(comm);
    if (handle != nullptr) ref->remove_region(reinterpret_cast<uintptr_t>(handle));
  });
}
