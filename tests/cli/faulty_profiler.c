/* A profiler that keeps every rule but the one that FAULT names. An event's handle is its type. */
#include <pthread.h>
#include <weft/abi/profiler.h>

#include "fault.h"

/* NOLINTBEGIN(misc-unused-parameters): the ABI sets them. */

static pthread_t first_thread;
static int is_torn_down;
static _Thread_local int open_kernels;

static ncclResult_t init(void** context, uint64_t id, int* mask, const char* name, int machines, int ranks,
                         int rank, ncclDebugLogger_t log) {
  if (has_fault("needs-a-name") && name == NULL) crash();
  *mask = has_fault("is-idle") ? 0 : ncclProfileKernelCh;
  *context = malloc(1000);
  first_thread = pthread_self();
  is_torn_down = 0;
  return ncclSuccess;
}

static ncclResult_t start_event(void* context, void** event, ncclProfilerEventDescr_v5_t* descriptor) {
  if (has_fault("crashes") && descriptor->type == ncclProfileKernelCh) crash();
  if (has_fault("refuses-sends") && descriptor->type == ncclProfileP2p) return ncclInvalidArgument;
  if (has_fault("needs-one-thread") && !pthread_equal(first_thread, pthread_self())) return ncclInvalidUsage;
  if (has_fault("has-one-context") && is_torn_down) return ncclInvalidUsage;
  open_kernels += descriptor->type == ncclProfileKernelCh;
  *event = (void*)descriptor->type;
  return ncclSuccess;
}

static ncclResult_t record_event_state(void* event, ncclProfilerEventState_t state,
                                       ncclProfilerEventStateArgs_v5_t* arguments) {
  open_kernels -= state == ncclProfilerKernelChStop;
  return ncclSuccess;
}

static ncclResult_t stop_event(void* event) {
  return has_fault("needs-completion") && open_kernels > 0 ? ncclInternalError : ncclSuccess;
}

static ncclResult_t finalize(void* context) {
  is_torn_down = 1;
  if (!has_fault("leaks")) free(context);
  return has_fault("fails-to-finalize") ? ncclSystemError : ncclSuccess;
}

const ncclProfiler_v5_t ncclProfiler_v5 = {"Faulty",           init,    start_event, stop_event,
                                           record_event_state, finalize};
/* NOLINTEND(misc-unused-parameters) */
