// The socket plugin, with habits that the ABI allows or that real plugins have.
#include <dlfcn.h>
#include <unistd.h>
#include <weft/abi/net_v12.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>

namespace {

ncclNet_v12_t inner;

// Says "not now" to two of every three requests.
bool is_busy(void** request) {
  static std::atomic<unsigned> calls = 0;
  *request = nullptr;
  return ++calls % 3 != 0;
}

ncclResult_t isend(void* sender, void* data, size_t size, int tag, void* memory, void* profiler,
                   void** request) {
  return is_busy(request) ? ncclSuccess : inner.isend(sender, data, size, tag, memory, profiler, request);
}

ncclResult_t irecv(void* receiver, int count, void** data, size_t* sizes, int* tags, void** memories,
                   void** profilers, void** request) {
  return is_busy(request) ? ncclSuccess
                          : inner.irecv(receiver, count, data, sizes, tags, memories, profilers, request);
}

ncclResult_t test_without_sizes(void* request, int* done, int* /*sizes*/) {
  return inner.test(request, done, nullptr);
}

ncclResult_t accept_blocking(void* listener, void** receiver, ncclNetDeviceHandle_v12_t** offload) {
  ncclResult_t result = ncclSuccess;
  while ((result = inner.accept(listener, receiver, offload)) == ncclSuccess && *receiver == nullptr)
    usleep(100);
  return result;
}

ncclResult_t close_never(void* /*sender*/) {
  for (;;) pause();
}

ncclNet_v12_t awkward_table() {
  const auto socket = std::filesystem::read_symlink("/proc/self/exe").parent_path() / SOCKET_PLUGIN;
  inner = *static_cast<ncclNet_v12_t*>(dlsym(dlopen(socket.c_str(), RTLD_NOW), "ncclNetPlugin_v12"));
  ncclNet_v12_t table = inner;
  table.name = "Awkward";
  table.isend = isend;
  table.irecv = irecv;
  table.test = test_without_sizes;
  table.accept = accept_blocking;
  if (std::getenv("AWKWARD_NEVER_CLOSES") != nullptr) table.closeSend = close_never;
  return table;
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] ncclNet_v12_t ncclNetPlugin_v12 = awkward_table();
}
