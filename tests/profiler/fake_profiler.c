/* A profiler of one ABI version, VERSION, that writes down what it is told. FAKE_PROFILER gives it a habit.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <weft/abi/profiler.h>

#include "fake_profiler.h"

#define JOIN(a, b, c) a##b##c
#define NAMED(prefix, version, suffix) JOIN(prefix, version, suffix)
#define EXPORTED __attribute__((visibility("default")))

EXPORTED struct Notes fake_notes;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static int has_habit(const char* habit) {
  const char* given = getenv("FAKE_PROFILER");
  return given != NULL && strcmp(given, habit) == 0;
}

static struct Note* add(enum Action action, void* event) {
  pthread_mutex_lock(&mutex);
  if (fake_notes.count == kMostNotes) abort();
  struct Note* note = &fake_notes.notes[fake_notes.count++];
  pthread_mutex_unlock(&mutex);
  note->action = action;
  note->event = event;
  return note;
}

static ncclResult_t begin(void** context, int* mask) {
  if (has_habit("fails init")) return ncclSystemError;
  ++fake_notes.inits;
  *context = has_habit("has no context") ? NULL : &fake_notes;
  if (fake_notes.mask == NULL) *mask = ~0;
  fake_notes.mask = mask;
  return ncclSuccess;
}

#if VERSION < 4
static ncclResult_t init(void** context, int* mask) { return begin(context, mask); }
#else
#if VERSION == 4
static ncclResult_t init(void** context, int* mask, const char* name, uint64_t id,
#else
static ncclResult_t init(void** context, uint64_t id, int* mask, const char* name,
#endif
                         int machines, int ranks, int rank, ncclDebugLogger_t logger) {
  logger(NCCL_LOG_INFO, NCCL_PROFILE, __FILE__, __LINE__, "starting");
  fake_notes.name = name;
  fake_notes.id = id;
  fake_notes.machines = machines;
  fake_notes.ranks = ranks;
  fake_notes.rank = rank;
  return begin(context, mask);
}
#endif

#if VERSION == 1
static const char* const kFunctions[] = {"Broadcast", "Reduce",   "AllGather", "ReduceScatter",
                                         "AllReduce", "SendRecv", "Send",      "Recv"};
#define FUNCTION(value) kFunctions[value]
#define WORD(value, number, word) ((value) == (number) ? (word) : "another")
#else
#define FUNCTION(value) (value)
#define WORD(value, number, word) (value)
#endif

static ncclResult_t start(void* context, void** event, NAMED(ncclProfilerEventDescr_v, VERSION, _t) * given) {
  (void)context;
  if (given->type == ncclProfileColl && has_habit("fails at Coll")) return ncclInternalError;
  if (given->type == ncclProfileColl && has_habit("declines Coll")) return ncclSuccess;
  struct Note* note = add(kStart, NULL);
  note->event = *event = note;
  note->type = (int)given->type;
  note->parent = given->parentObj;
  note->rank = given->rank;
  if (given->type == ncclProfileColl) {
    note->function = FUNCTION(given->coll.func);
    note->datatype = WORD(given->coll.datatype, ncclFloat32, "ncclFloat32");
    note->algorithm = WORD(given->coll.algo, 1, "RING");
    note->count = given->coll.count;
    note->number = given->coll.seqNumber;
    note->peer = given->coll.root;
#if VERSION >= 7
    note->tag = given->coll.userTag;
#endif
#if VERSION < 4
    fake_notes.name = given->coll.name;
    fake_notes.id = given->coll.commHash;
#elif VERSION >= 5
    note->group = given->coll.parentGroup;
#endif
  } else if (given->type == ncclProfileP2p) {
    note->function = FUNCTION(given->p2p.func);
    note->count = given->p2p.count;
    note->peer = given->p2p.peer;
  } else if (given->type == ncclProfileProxyOp) {
    note->function = given->proxyOp.isSend ? "Send" : "Recv";
    note->count = given->proxyOp.nSteps;
    note->number = given->proxyOp.pid;
    note->peer = given->proxyOp.peer;
  } else if (given->type == ncclProfileProxyStep) {
    note->number = given->proxyStep.step;
#if VERSION >= 4
  } else if (given->type == ncclProfileKernelCh) {
    note->number = given->kernelCh.pTimer;
  } else if (given->type == ncclProfileNetPlugin) {
    note->number = given->netPlugin.id;
#endif
  }
  return ncclSuccess;
}

static ncclResult_t stop(void* event) {
  add(kStop, event);
  return ncclSuccess;
}

static ncclResult_t record(void* event, ncclProfilerEventState_t state,
                           NAMED(ncclProfilerEventStateArgs_v, VERSION, _t) * arguments) {
  struct Note* note = add(kState, event);
  note->type = (int)state;
  if (arguments == NULL) return ncclSuccess;
  const uint64_t* as_in_rccl = (const uint64_t*)arguments;
  note->number = as_in_rccl[0];
  return as_in_rccl[1] == 0 && as_in_rccl[2] == 0 ? ncclSuccess : ncclInternalError;
}

static ncclResult_t finalize(void* context) {
  ++((struct Notes*)context)->finalizes;
  return ncclSuccess;
}

EXPORTED NAMED(ncclProfiler_v, VERSION, _t)
    NAMED(ncclProfiler_v, VERSION, ) = {"Fake", init, start, stop, record, finalize};
