/* The socket plugin, which reports each send to the test, and whose init can set NCCL_PROTO as some do. */
#include <dlfcn.h>
#include <stdlib.h>
#include <weft/abi/net_v12.h>

#include "fake_tuner.h"

__attribute__((visibility("default"))) ncclNet_v12_t ncclNetPlugin_v12;
static ncclNet_v12_t inner;

static ncclResult_t init(void** context, uint64_t id, ncclNetCommConfig_v12_t* config, ncclDebugLogger_t log,
                         ncclProfilerCallback_t profiler) {
  const char* protocol = getenv("WATCHED_NET_SETS_PROTO");
  if (protocol != NULL) setenv("NCCL_PROTO", protocol, 0);
  return inner.init(context, id, config, log, profiler);
}

static ncclResult_t isend(void* sender, void* data, size_t size, int tag, void* memory, void* profiler,
                          void** request) {
  const ncclResult_t result = inner.isend(sender, data, size, tag, memory, profiler, request);
  if (*request != NULL) fake_net_sends(sender, size);
  return result;
}

__attribute__((constructor)) static void wrap(void) {
  inner = *(ncclNet_v12_t*)dlsym(dlopen(SOCKET_PLUGIN, RTLD_NOW), "ncclNetPlugin_v12");
  ncclNetPlugin_v12 = inner;
  ncclNetPlugin_v12.init = init;
  ncclNetPlugin_v12.isend = isend;
}
