/* The socket plugin, reporting an event of its own for each receive. It never stops the last one. */
#include <dlfcn.h>
#include <weft/abi/net_v12.h>
#include <weft/abi/profiler_common.h>

__attribute__((visibility("default"))) ncclNet_v12_t ncclNetPlugin_v12;
static ncclNet_v12_t inner;
static ncclProfilerCallback_t report;
static void* event;

static ncclResult_t init(void** context, uint64_t id, ncclNetCommConfig_v12_t* config,
                         ncclDebugLogger_t logger, ncclProfilerCallback_t callback) {
  report = callback;
  return inner.init(context, id, config, logger, callback);
}

static ncclResult_t irecv(void* receiver, int count, void** data, size_t* sizes, int* tags, void** memories,
                          void** parents, void** request) {
  report(&event, ncclProfilerNetEventStop, NULL, 0, NULL);
  report(&event, ncclProfilerNetEventStart, parents[0], 0x20001, NULL);
  report(&event, ncclProfilerNetEventUpdate, NULL, 0, NULL);
  return inner.irecv(receiver, count, data, sizes, tags, memories, parents, request);
}

__attribute__((constructor)) static void wrap(void) {
  ncclNetPlugin_v12 = inner = *(ncclNet_v12_t*)dlsym(dlopen(SOCKET_PLUGIN, RTLD_NOW), "ncclNetPlugin_v12");
  ncclNetPlugin_v12.init = init;
  ncclNetPlugin_v12.irecv = irecv;
}
