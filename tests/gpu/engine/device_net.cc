// The socket plugin, made to take device memory as a card does whose writes linger on the bus: what it
// receives there arrives only when a flush has completed.
#include <dlfcn.h>
#include <weft/abi/net_v12.h>

#include <cstdlib>
#include <cstring>

extern "C" {
[[gnu::visibility("default")]] long device_net_flushes = 0;
}

namespace {

ncclNet_v12_t inner;

struct Region {
  char* first;
  size_t bytes;
  char* lingering;  // Null for host memory.

  bool holds(const void* data, size_t size) const {
    return data >= first && static_cast<const char*>(data) + size <= first + bytes;
  }
  char* stand_in(void* data) const { return lingering + (static_cast<char*>(data) - first); }
};

struct Request {
  void* inner;  // Null for a flush.
  void* to;
  const void* from;
  size_t bytes;
};

ncclResult_t get_properties(int device, ncclNetProperties_v12_t* properties) {
  const ncclResult_t result = inner.getProperties(device, properties);
  properties->ptrSupport |= NCCL_PTR_CUDA;
  properties->forceFlush = 1;
  return result;
}

ncclResult_t register_memory(void* /*connection*/, void* data, size_t size, int type, void** memory) {
  *memory = new Region{static_cast<char*>(data), size, type == NCCL_PTR_CUDA ? new char[size] : nullptr};
  return ncclSuccess;
}

ncclResult_t deregister_memory(void* /*connection*/, void* memory) {
  const auto* region = static_cast<Region*>(memory);
  delete[] region->lingering;
  delete region;
  return ncclSuccess;
}

ncclResult_t wrap(ncclResult_t result, void** request) {
  if (*request != nullptr) *request = new Request{*request};
  return result;
}

ncclResult_t isend(void* sender, void* data, size_t size, int tag, void* memory, void* profiler,
                   void** request) {
  if (!static_cast<Region*>(memory)->holds(data, size)) return ncclInvalidArgument;
  return wrap(inner.isend(sender, data, size, tag, nullptr, profiler, request), request);
}

ncclResult_t irecv(void* receiver, int count, void** data, size_t* sizes, int* tags, void** memories,
                   void** profilers, void** request) {
  const auto* region = static_cast<Region*>(*memories);
  if (count != 1 || !region->holds(*data, *sizes)) return ncclInvalidArgument;
  void* room = region->lingering != nullptr ? region->stand_in(*data) : *data;
  void* unregistered = nullptr;
  return wrap(inner.irecv(receiver, 1, &room, sizes, tags, &unregistered, profilers, request), request);
}

ncclResult_t iflush(void* /*receiver*/, int count, void** data, int* sizes, void** memories, void** request) {
  const auto* region = static_cast<Region*>(*memories);
  if (count != 1 || region->lingering == nullptr) return ncclInvalidArgument;
  __atomic_add_fetch(&device_net_flushes, 1, __ATOMIC_RELAXED);
  *request = new Request{nullptr, *data, region->stand_in(*data), static_cast<size_t>(*sizes)};
  return ncclSuccess;
}

ncclResult_t test(void* handle, int* done, int* sizes) {
  const auto* request = static_cast<Request*>(handle);
  ncclResult_t result = ncclSuccess;
  if (request->inner != nullptr) {
    result = inner.test(request->inner, done, sizes);
  } else {
    std::memcpy(request->to, request->from, request->bytes);
    *done = 1;
  }
  if (*done != 0) delete request;
  return result;
}

ncclNet_v12_t device_table() {
  inner = *static_cast<ncclNet_v12_t*>(dlsym(dlopen(SOCKET_PLUGIN, RTLD_NOW), "ncclNetPlugin_v12"));
  ncclNet_v12_t table = inner;
  table.name = "DeviceNet";
  table.getProperties = get_properties;
  table.regMr = register_memory;
  table.deregMr = deregister_memory;
  table.isend = isend;
  table.irecv = irecv;
  table.iflush = iflush;
  table.test = test;
  return table;
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] ncclNet_v12_t ncclNetPlugin_v12 = device_table();
}
