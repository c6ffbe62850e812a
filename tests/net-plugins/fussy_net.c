/* The socket plugin at ABI version VERSION, with the habits and demands of real plugins all at once. It
   aborts a host that does what one of them cannot bear. FUSSY_FAULT names one more thing to do wrong. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weft/abi/net.h>

/* NOLINTBEGIN(misc-unused-parameters): C has no unnamed ones. */
#define JOIN(a, b, c) a##b##c
#define JOINED(a, b, c) JOIN(a, b, c)
#define QUOTE(text) #text
#define QUOTED(text) QUOTE(text)
#define EXPORTED JOINED(ncclNetPlugin_v, VERSION, )
typedef JOINED(ncclNet_v, VERSION, _t) Table;
typedef JOINED(ncclNetProperties_v, VERSION, _t) Properties;

#if VERSION >= 7
#define SINCE_7(...) __VA_ARGS__
#else
#define SINCE_7(...)
#endif
#if VERSION >= 8
typedef size_t RegionSize;
#else
typedef int RegionSize;
#endif
#if VERSION >= 9
typedef size_t Size;
#else
typedef int Size;
#endif
#if VERSION >= 10
#define SINCE_10(...) __VA_ARGS__
#else
#define SINCE_10(...)
#endif
#if VERSION == 10
#define ONLY_10(...) __VA_ARGS__
#else
#define ONLY_10(...)
#endif
#if VERSION >= 11
#define SINCE_11(...) __VA_ARGS__
#else
#define SINCE_11(...)
#endif

#define DEMAND(condition) \
  ((condition) ? (void)0 : (fputs("the host broke: " #condition "\n", stderr), abort()))

/* What the tests look at. */
atomic_int fussy_inits, fussy_finalizes, fussy_open, fussy_traffic_class, fussy_most_receives;
atomic_int fussy_sent_through[8]; /* Bytes, by device. */

enum { kMostRequests = 8, kMostRegions = 8 };

/* Both ends of a connection map this. */
typedef struct {
  atomic_uint receives; /* Posted so far. */
  atomic_int sender;    /* Its process, or 0 once it has closed. */
} Shared;

typedef struct Comm Comm;
typedef struct {
  Comm* comm;
  void* inner;
} Request;

struct Comm {
  void* inner;
  int shared_fd; /* A listener's. */
  int device;
  Shared* shared;
  char *begins[kMostRegions], *ends[kMostRegions];
  unsigned regions, calls, posted, finished;
  Request requests[kMostRequests];
};

typedef struct {
  char inner[96];
  pid_t pid;
  int shared_fd;
  int tries; /* Progress that a fresh copy of the handle would lose, like the next. */
  Comm* sender;
} Handle;

extern Table EXPORTED;
static const Table* inner;
SINCE_11(static void* inner_context; static void* const kContext = VERSION == 11 ? &inner : NULL;)
static atomic_int setup_thread;

static int has_fault(const char* name) {
  const char* fault = getenv("FUSSY_FAULT");
  return fault != NULL && strcmp(fault, name) == 0;
}

static int number(const char* name, int fallback) {
  const char* text = getenv(name);
  return text != NULL ? atoi(text) : fallback;
}

static int is_zero(const void* data, size_t size) {
  static const char kZeros[256];
  return memcmp(data, kZeros, size) == 0;
}

/* Endpoints are tied to the thread that made them. */
static Comm* new_comm(int shared_fd) {
  if (fussy_open++ == 0) setup_thread = gettid();
  DEMAND(setup_thread == gettid());
  Comm* comm = calloc(1, sizeof(Comm));
  comm->shared = mmap(NULL, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, shared_fd, 0);
  DEMAND(comm->shared != MAP_FAILED);
  return comm;
}

static ncclResult_t free_comm(Comm* comm, ncclResult_t (*close_inner)(void*)) {
  DEMAND(comm->regions == 0);
  const ncclResult_t result = close_inner(comm->inner);
  munmap(comm->shared, sizeof(Shared));
  free(comm);
  --fussy_open;
  return result;
}

static ncclResult_t devices(int* count) {
  *count = number("FUSSY_DEVICES", 3);
  return ncclSuccess;
}

/* Leaves pciPath, speed and forceFlush alone. */
static ncclResult_t properties(int device, Properties* out) {
  DEMAND(is_zero(out, sizeof *out));
  out->name = "lo";
  out->ptrSupport = NCCL_PTR_HOST;
  out->maxRecvs = 1;
  if (device == number("FUSSY_SLOW_DEVICE", -1))
    out->speed = 1000;
  else if (getenv("FUSSY_SLOW_DEVICE") != NULL)
    out->speed = 100000;
  if (has_fault("nonsense"))
    *out = (Properties){.speed = -1, .latency = -1, .maxComms = -1, .maxRecvs = INT_MAX};
#if VERSION >= 9
  out->maxP2pBytes = number("FUSSY_MAX_P2P_BYTES", INT_MAX);
  if (has_fault("nonsense")) out->vProps.ndevs = INT_MAX;
#endif
  return ncclSuccess;
}

static ncclResult_t fussy_listen(SINCE_11(void* context, ) int device, void* bytes, void** listener) {
  SINCE_11(DEMAND(context == kContext));
  DEMAND(is_zero(bytes, NCCL_NET_HANDLE_MAXSIZE));
  if (has_fault("null listener")) return ncclSuccess;
  Handle* handle = bytes;
  handle->pid = getpid();
  handle->shared_fd = memfd_create("fussy", MFD_CLOEXEC);
  DEMAND(ftruncate(handle->shared_fd, sizeof(Shared)) == 0);
  Comm* comm = *listener = new_comm(handle->shared_fd);
  comm->shared_fd = handle->shared_fd;
  return inner->listen(SINCE_11(inner_context, ) 0, handle->inner, &comm->inner);
}

static ncclResult_t fussy_connect(SINCE_11(void* context, ) int device,
                                  ONLY_10(ncclNetCommConfig_v10_t* config, ) void* bytes,
                                  void** sender SINCE_7(, ncclNetDeviceHandle_v7_t** offload)) {
  SINCE_11(DEMAND(context == kContext));
  SINCE_7(DEMAND(offload != NULL && *offload == NULL));
  ONLY_10(fussy_traffic_class = config->trafficClass);
  Handle* handle = bytes;
  if (handle->tries++ == 0) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle->pid, handle->shared_fd);
    const int shared_fd = open(path, O_RDWR);
    handle->sender = new_comm(shared_fd);
    handle->sender->device = device;
    handle->sender->shared->sender = getpid();
    close(shared_fd);
  }
  Comm* comm = handle->sender;
  if (comm->inner == NULL) {
    return inner->connect(SINCE_11(inner_context, ) 0, ONLY_10(config, ) handle->inner,
                          &comm->inner SINCE_7(, offload));
  }
  *sender = comm;
  return ncclSuccess;
}

/* Waits for the peer. */
static ncclResult_t fussy_accept(void* listener,
                                 void** receiver SINCE_7(, ncclNetDeviceHandle_v7_t** offload)) {
  SINCE_7(DEMAND(offload != NULL && *offload == NULL));
  const Comm* listening = listener;
  Comm* comm = *receiver = new_comm(listening->shared_fd);
  for (; comm->inner == NULL; usleep(100)) {
    DEMAND(inner->accept(listening->inner, &comm->inner SINCE_7(, offload)) == ncclSuccess);
  }
  return ncclSuccess;
}

/* Gives no memory handle. */
static ncclResult_t register_memory(void* opaque, void* data, RegionSize size, int type, void** memory) {
  Comm* comm = opaque;
  DEMAND(type == NCCL_PTR_HOST && comm->regions < kMostRegions);
  comm->begins[comm->regions] = data;
  comm->ends[comm->regions++] = (char*)data + size;
  return ncclSuccess;
}

static ncclResult_t deregister_memory(void* comm, void* memory) {
  DEMAND(memory == NULL && ((Comm*)comm)->regions-- > 0);
  return ncclSuccess;
}

/* Says "not now" to every other call. */
static Request* new_request(Comm* comm, const char* data, size_t size) {
  int registered = 0;
  for (unsigned i = 0; i < comm->regions; ++i)
    registered |= comm->begins[i] <= data && data + size <= comm->ends[i];
  DEMAND(registered && size > 0 && comm->posted - comm->finished < kMostRequests);
  if (++comm->calls % 2 != 0) return NULL;
  Request* request = &comm->requests[comm->posted++ % kMostRequests];
  request->comm = comm;
  return request;
}

/* Waits until its receive has been posted. */
static ncclResult_t isend(void* sender, void* data, Size size, int tag, void* memory,
                          SINCE_10(void* profiler_handle, ) void** out) {
  Comm* comm = sender;
  const int may_send = comm->shared->receives > comm->posted || has_fault("loses messages");
  Request* request = *out = may_send ? new_request(comm, data, size) : NULL;
  if (request == NULL) return ncclSuccess;
  fussy_sent_through[comm->device] += (int)size;
  return inner->isend(comm->inner, data, size, tag, memory, SINCE_10(profiler_handle, ) & request->inner);
}

static ncclResult_t irecv(void* receiver, int count, void** data, Size* sizes, int* tags, void** memories,
                          SINCE_10(void** profiler_handles, ) void** out) {
  DEMAND(count == 1 && *out == NULL SINCE_10(&&profiler_handles != NULL));
  Comm* comm = receiver;
  Request* request = *out = new_request(comm, data[0], sizes[0]);
  if (request == NULL) return ncclSuccess;
  ++comm->shared->receives;
  const int open = (int)(comm->posted - comm->finished);
  if (open > fussy_most_receives) fussy_most_receives = open;
  return inner->irecv(comm->inner, 1, data, sizes, tags, memories,
                      SINCE_10(profiler_handles, ) & request->inner);
}

static ncclResult_t iflush(void* receiver, int count, void** data, int* sizes, void** memories, void** out) {
  return ncclInternalError;
}

/* Gives a wrong size. */
static ncclResult_t test(void* opaque, int* done, int* sizes) {
  Request* request = opaque;
  Comm* comm = request->comm;
  DEMAND(comm->finished < comm->posted && request == &comm->requests[comm->finished % kMostRequests]);
  const pid_t sender = comm->shared->sender;
  if (has_fault("loses messages") && (sender == 0 || getpgid(sender) < 0)) return ncclSystemError;
  const ncclResult_t result = inner->test(request->inner, done, NULL);
  if (sizes != NULL) sizes[0] = INT_MAX;
  comm->finished += *done;
  return result;
}

static ncclResult_t close_sender(void* comm) {
  ((Comm*)comm)->shared->sender = 0;
  return free_comm(comm, inner->closeSend);
}

static ncclResult_t close_receiver(void* comm) {
  while (has_fault("close waits") && fussy_open == 1 && ((Comm*)comm)->shared->sender != 0) usleep(100);
  return free_comm(comm, inner->closeRecv);
}

static ncclResult_t close_listener(void* comm) {
  close(((Comm*)comm)->shared_fd);
  return free_comm(comm, inner->closeListen);
}

#if VERSION >= 11
static ncclResult_t finalize(void* context) {
  DEMAND(context == kContext && fussy_finalizes < fussy_inits);
  ++fussy_finalizes;
  return ncclSuccess;
}
#endif

/* Only now fills in the table, and renames it. After a failure it would claim success. */
static ncclResult_t init(SINCE_11(void** context, uint64_t id, ncclNetCommConfig_v11_t* config, )
                             ncclDebugLogger_t host_logger SINCE_10(, ncclProfilerCallback_t profiler)) {
  host_logger(NCCL_LOG_WARN, NCCL_ALL, __func__, __LINE__, "%s",
              has_fault("init") ? "no driver" : "all is well");
  if (++fussy_inits == 1 && has_fault("init")) return ncclSystemError;
  if (fussy_inits > 1 && VERSION < 11) return ncclInternalError;
  SINCE_10(DEMAND(profiler(NULL, ncclProfilerNetEventUpdate, NULL, 0, NULL) == ncclSuccess));
  SINCE_11(*context = kContext; fussy_traffic_class = config->trafficClass);
  if (has_fault("sets NCCL_PROTO")) setenv("NCCL_PROTO", "from-the-plugin", 1);
  if (inner != NULL) return ncclSuccess;

  EXPORTED = (Table){"Fussy",
                     init,
                     devices,
                     properties,
                     fussy_listen,
                     fussy_connect,
                     fussy_accept,
                     register_memory,
                     NULL,
                     deregister_memory,
                     isend,
                     irecv,
                     iflush,
                     test,
                     close_sender,
                     close_receiver,
                     close_listener SINCE_11(, .finalize = finalize)};
  const int null_slot = number("FUSSY_NULL_SLOT_AT", -1);
  if (null_slot >= 0) memset((char*)&EXPORTED + null_slot, 0, sizeof(void*));
  inner = dlsym(dlopen(SOCKET_PLUGIN, RTLD_NOW), QUOTED(EXPORTED));
  return inner->init(SINCE_11(&inner_context, id, config, ) host_logger SINCE_10(, profiler));
}

Table EXPORTED = {.name = "Unstarted", .init = init};
/* NOLINTEND(misc-unused-parameters) */
