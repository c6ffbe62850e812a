// Allocating and registering buffers, and giving back a communicator's own.
#include <bit>

#include "api/group.h"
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

ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags) {
  return c_boundary([&] {
    Comms::Ref ref = initialized(comm);
    if (flags == 0) return ncclSuccess;
    if (flags != NCCL_SUSPEND_MEM) fail(ncclInvalidArgument, "flags {:#x} is not NCCL_SUSPEND_MEM", flags);
    comm::Chore chore = comm::Chore::suspend(*ref);
    return submit(ChoreCall{std::move(ref), std::move(chore)});
  });
}

ncclResult_t ncclCommResume(ncclComm_t comm) {
  return c_boundary([&] {
    Comms::Ref ref = initialized(comm);
    comm::Chore chore = comm::Chore::resume(*ref);
    return submit(ChoreCall{std::move(ref), std::move(chore)});
  });
}

ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t stat, uint64_t* value) {
  static_assert(sizeof stat == 4 && ncclStatGpuMemSuspend == 0 && ncclStatGpuMemSuspended == 1 &&
                ncclStatGpuMemPersist == 2 && ncclStatGpuMemTotal == 3);
  return c_boundary([comm, value, index = std::bit_cast<int>(stat)] {
    const Comms::Ref ref = initialized(comm);
    const link::MemoryUse use = ref->memory_use();
    const std::array<uint64_t, 4> values{use.suspendable, ref->is_suspended(), use.persistent,
                                         use.suspendable + use.persistent};
    if (index < 0 || index >= std::ssize(values))
      fail(ncclInvalidArgument, "stat {} is no ncclCommMemStat_t", index);
    *non_null(value, "value") = values[index];
  });
}
