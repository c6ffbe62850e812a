/* A net plugin that moves nothing. It is built once for each flavour, which FLAVOUR names. */
/* NOLINTBEGIN(misc-unused-parameters): C has no unnamed ones. */
#include <string.h>
#include <weft/abi/net_v12.h>

/* What the tests look at. */
int fake_inits;
int fake_contexts;
uint64_t fake_communicator;
int fake_traffic_class;

static ncclDebugLogger_t logger;
static ncclProfilerCallback_t report;

static int is(const char* flavour) { return strcmp(FLAVOUR, flavour) == 0; }

static ncclResult_t complain(ncclResult_t result, const char* about) {
  logger(NCCL_LOG_WARN, NCCL_ALL, __FILE__, __LINE__, "trouble with %s", about);
  return result;
}

static ncclResult_t devices(int* count) {
  *count = is("deviceless") ? 0 : 2;
  return ncclSuccess;
}

static ncclResult_t properties(int device, ncclNetProperties_v12_t* out) {
  out->name = device == 0 ? "fake0" : NULL;
  out->speed = 400000;
  out->netDeviceType = is("offloaded") ? NCCL_NET_DEVICE_UNPACK : NCCL_NET_DEVICE_HOST;
  out->maxP2pBytes = device == 0 ? 4096 : NCCL_MAX_NET_SIZE_BYTES;
  return ncclSuccess;
}

/* Fails with the device's number as its result. */
static ncclResult_t listen(void* context, int device, void* handle, void** listener) {
  return complain((ncclResult_t)device, "the cable");
}

static ncclResult_t connect(void* context, int device, void* handle, void** sender,
                            ncclNetDeviceHandle_v12_t** offload) {
  return ncclSuccess;
}
static ncclResult_t accept(void* listener, void** receiver, ncclNetDeviceHandle_v12_t** offload) {
  return ncclSuccess;
}
static ncclResult_t reg(void* comm, void* data, size_t size, int type, void** memory) { return ncclSuccess; }
static ncclResult_t dereg(void* comm, void* memory) { return complain(ncclSystemError, "memory"); }
static ncclResult_t isend(void* sender, void* data, size_t size, int tag, void* memory, void* profiler,
                          void** request) {
  return report(NULL, ncclProfilerNetEventStart, profiler, 0, NULL);
}
static ncclResult_t irecv(void* receiver, int count, void** data, size_t* sizes, int* tags, void** memories,
                          void** profilers, void** request) {
  return report(NULL, ncclProfilerNetEventStart, profilers[0], 0, NULL);
}
static ncclResult_t test(void* request, int* done, int* sizes) { return ncclRemoteError; }
static ncclResult_t close_any(void* comm) { return complain(ncclSystemError, "closing"); }

static ncclResult_t finalize(void* context) {
  --fake_contexts;
  return ncclSuccess;
}

extern ncclNet_v12_t ncclNetPlugin_v12;

/* Like some real plugins, it fills in its table and renames itself only now. */
static ncclResult_t init(void** context, uint64_t communicator, ncclNetCommConfig_v12_t* config,
                         ncclDebugLogger_t host_logger, ncclProfilerCallback_t profiler) {
  logger = host_logger;
  report = profiler;
  if (++fake_inits == 1 && is("refusing")) return complain(ncclSystemError, "the driver");
  ++fake_contexts;
  fake_communicator = communicator;
  fake_traffic_class = config->trafficClass;
  ncclNetPlugin_v12 = (ncclNet_v12_t){.name = FLAVOUR,
                                      .init = init,
                                      .devices = devices,
                                      .getProperties = properties,
                                      .listen = listen,
                                      .connect = connect,
                                      .accept = accept,
                                      .regMr = reg,
                                      .deregMr = dereg,
                                      .isend = isend,
                                      .irecv = is("incomplete") ? NULL : irecv,
                                      .test = test,
                                      .closeSend = close_any,
                                      .closeRecv = close_any,
                                      .closeListen = close_any,
                                      .finalize = finalize};
  return profiler(context, 0, NULL, 0, NULL);
}

ncclNet_v12_t ncclNetPlugin_v12 = {.name = "Unstarted", .init = init};
/* NOLINTEND(misc-unused-parameters) */
