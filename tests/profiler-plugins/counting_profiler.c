#include "counting_profiler.h"

/* NOLINTBEGIN(misc-unused-parameters): C cannot leave them unnamed. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

extern weftProfilerExtension_t weftProfilerExtension;
struct Counted counted = {&weftProfilerExtension};

static ncclResult_t init_in_weft(void** context, int* mask, const weftProfilerComm_t* comm,
                                 ncclDebugLogger_t logger) {
  return ncclSuccess;
}

static ncclResult_t issue_call(void* context, const weftProfilerCall_t* call, uint64_t* note) {
  *note = call->func;
  __atomic_add_fetch(&counted.issues, 1, __ATOMIC_RELEASE);
  return counted.result;
}

static ncclResult_t end_call(void* context, const weftProfilerCall_t* call, uint64_t note) {
  __atomic_add_fetch(&counted.ends, 1, __ATOMIC_RELEASE);
  __atomic_add_fetch(&counted.notes, (int)note, __ATOMIC_RELEASE);
  return ncclSuccess;
}

static ncclResult_t init(void** context, int* mask) { return ncclInternalError; }

static ncclResult_t start(void* context, void** event, ncclProfilerEventDescr_v2_t* descriptor) {
  return ncclInternalError;
}

weftProfilerExtension_t weftProfilerExtension = {sizeof weftProfilerExtension, init_in_weft, issue_call,
                                                 end_call};
const ncclProfiler_v2_t ncclProfiler_v2 = {"counting", init, start};
/* NOLINTEND(misc-unused-parameters) */
