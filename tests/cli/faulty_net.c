/* A net plugin that keeps every rule but the one that FAULT names. Each message is a file in the working
 * folder. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <weft/abi/net_v12.h>

#include "fault.h"

/* NOLINTBEGIN(misc-unused-parameters): the ABI sets them. */

enum { kMaxRecvs = 2, kNameBytes = 64 };

typedef struct {
  char name[kNameBytes];
  unsigned next; /* The number of the next message. */
  int open_receives;
} Comm;

typedef struct {
  Comm* comm;
  int count;
  int arrived;
  char* data[kMaxRecvs];
  size_t sizes[kMaxRecvs];
  int tags[kMaxRecvs];
} Receive;

static ncclDebugLogger_t logger;
static Receive finished_send;

static ncclResult_t refuse(const char* reason) {
  logger(NCCL_LOG_WARN, NCCL_ALL, __FILE__, __LINE__, "%s", reason);
  return ncclInternalError;
}

static void lose(void* memory) { logger(NCCL_LOG_TRACE, NCCL_NET, __FILE__, __LINE__, "%p", memory); }

static void* hang(void* unused) {
  while (pause() != 0) continue;
  return NULL;
}

static Comm* new_comm(const char* name) {
  Comm* comm = calloc(1, sizeof *comm);
  memcpy(comm->name, name, kNameBytes);
  return comm;
}

static void record_pid(void) {
  FILE* pids = fopen("pids", "a");
  fprintf(pids, "%d\n", getpid());
  fclose(pids);
}

__attribute__((constructor)) static void load(void) {
  if (has_fault("crashes-on-load")) crash();
}

static ncclResult_t init(void** context, uint64_t id, ncclNetCommConfig_v12_t* config, ncclDebugLogger_t log,
                         ncclProfilerCallback_t profiler) {
  logger = log;
  if (has_fault("crashes-at-exit")) atexit(crash);
  if (has_fault("exits")) exit(0);
  if (has_fault("babbles")) {
    puts("noise on standard output");
    fflush(stdout);
    return refuse("\"quoted\"\n\033[2J\xff\xfe");
  }
  if (has_fault("hangs-with-a-daemon")) {
    record_pid();
    if (fork() == 0) {
      setsid();
      record_pid();
    }
    hang(NULL);
  }
  return ncclSuccess;
}

static ncclResult_t devices(int* count) {
  *count = 1;
  return ncclSuccess;
}

static ncclResult_t get_properties(int device, ncclNetProperties_v12_t* properties) {
  properties->name = "files";
  properties->ptrSupport = has_fault("lacks-host-memory") ? 0 : NCCL_PTR_HOST;
  properties->maxComms = 100;
  properties->maxRecvs = kMaxRecvs;
  properties->maxP2pBytes = 1 << 20;
  return ncclSuccess;
}

static ncclResult_t listen_at(void* context, int device, void* handle, void** listener) {
  static unsigned listeners;
  snprintf(handle, kNameBytes, "%d-%u", getpid(), listeners++);
  if (has_fault("overruns-handle")) memset((char*)handle + NCCL_NET_HANDLE_MAXSIZE, 1, 8);
  *listener = new_comm(handle);
  return ncclSuccess;
}

static ncclResult_t connect_to(void* context, int device, void* handle, void** sender,
                               ncclNetDeviceHandle_v12_t** offload) {
  pthread_t thread;
  if (has_fault("leaks-descriptors")) dup(STDERR_FILENO);
  if (has_fault("leaks-threads")) pthread_create(&thread, NULL, hang, NULL);
  if (has_fault("leaks-memory")) lose(malloc(1000));
  if (has_fault("leaks-mappings")) lose(mmap(NULL, 1 << 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  close(creat(handle, 0600));
  *sender = new_comm(handle);
  return ncclSuccess;
}

static ncclResult_t accept_from(void* listener, void** receiver, ncclNetDeviceHandle_v12_t** offload) {
  const char* name = ((Comm*)listener)->name;
  while (unlink(name) != 0) {
    if (!has_fault("blocks-in-accept")) return ncclSuccess;
    usleep(1000);
  }
  *receiver = new_comm(name);
  return ncclSuccess;
}

static ncclResult_t reg_mr(void* comm, void* data, size_t size, int type, void** memory) {
  return ncclSuccess;
}

static ncclResult_t dereg_mr(void* comm, void* memory) {
  return has_fault("fails-to-deregister") ? refuse("the region is busy") : ncclSuccess;
}

static ncclResult_t isend(void* sender, void* data, size_t size, int tag, void* memory, void* profiler,
                          void** request) {
  Comm* comm = sender;
  if (has_fault("crashes")) crash();
  if (has_fault("raises-sigpipe") && kill(atoi(comm->name), 0) != 0) raise(SIGPIPE);
  *request = &finished_send;
  if (has_fault("drops-empty") && size == 0) return ncclSuccess;

  unsigned number = comm->next++;
  if (has_fault("reorders") && (number == 20 || number == 21)) number ^= 1;
  char draft[2 * kNameBytes];
  char name[2 * kNameBytes];
  snprintf(draft, sizeof draft, "%s.draft", comm->name);
  snprintf(name, sizeof name, "%s.%u", comm->name, number);
  FILE* file = fopen(draft, "w");
  fwrite(&tag, sizeof tag, 1, file);
  fwrite(data, 1, size, file);
  fclose(file);
  return rename(draft, name) == 0 ? ncclSuccess : ncclSystemError;
}

static ncclResult_t irecv(void* receiver, int count, void** data, size_t* sizes, int* tags, void** memories,
                          void** profilers, void** request) {
  Comm* comm = receiver;
  if (has_fault("is-shallow") && comm->open_receives == 16) return refuse("no request is free");
  ++comm->open_receives;
  Receive* receive = calloc(1, sizeof *receive);
  *receive = (Receive){comm, count};
  memcpy(receive->data, data, count * sizeof *data);
  memcpy(receive->sizes, sizes, count * sizeof *sizes);
  memcpy(receive->tags, tags, count * sizeof *tags);
  *request = receive;
  return ncclSuccess;
}

/* Returns whether the message fitted. */
static int deliver(FILE* file, Receive* receive) {
  int tag = 0;
  int i = 0;
  if (fread(&tag, sizeof tag, 1, file) != 1) return 0;
  while (i + 1 < receive->count &&
         (has_fault("ignores-tags") ? i < receive->arrived : receive->tags[i] != tag))
    ++i;
  const size_t size = fread(receive->data[i], 1, receive->sizes[i], file);
  if (has_fault("corrupts") && size > 1000000) receive->data[i][999999] ^= 4;
  if (has_fault("overruns")) receive->data[i][receive->sizes[i]] = 0;
  if (!has_fault("gives-posted-sizes")) receive->sizes[i] = size;
  ++receive->arrived;
  return fgetc(file) == EOF || has_fault("truncates");
}

static ncclResult_t test(void* request, int* done, int* sizes) {
  Receive* receive = request;
  if (has_fault("hangs")) hang(NULL);
  *done = receive == &finished_send;
  if (*done) return ncclSuccess;
  while (receive->arrived < receive->count) {
    char name[2 * kNameBytes];
    snprintf(name, sizeof name, "%s.%u", receive->comm->name, receive->comm->next);
    FILE* file = fopen(name, "r");
    if (file == NULL) return ncclSuccess;
    const int fitted = deliver(file, receive);
    fclose(file);
    unlink(name);
    ++receive->comm->next;
    if (!fitted) return refuse("a message is too long");
  }
  for (int i = 0; sizes != NULL && i < receive->count; ++i) sizes[i] = (int)receive->sizes[i];
  --receive->comm->open_receives;
  free(receive);
  *done = 1;
  return ncclSuccess;
}

static ncclResult_t close_comm(void* comm) {
  free(comm);
  return ncclSuccess;
}

ncclNet_v12_t ncclNetPlugin_v12 = {.name = "Files \"\xff\"\n",
                                   .init = init,
                                   .devices = devices,
                                   .getProperties = get_properties,
                                   .listen = listen_at,
                                   .connect = connect_to,
                                   .accept = accept_from,
                                   .regMr = reg_mr,
                                   .deregMr = dereg_mr,
                                   .isend = isend,
                                   .irecv = irecv,
                                   .test = test,
                                   .closeSend = close_comm,
                                   .closeRecv = close_comm,
                                   .closeListen = close_comm};
const char ncclNetPlugin_v5[] = "too old to be looked into";
/* NOLINTEND(misc-unused-parameters) */
