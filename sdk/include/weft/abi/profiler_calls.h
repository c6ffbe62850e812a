/* Weft's addition to the profiler ABI, which NCCL ignores: whole calls, when they are issued and when they
 * end. Members are only ever appended to these structs, and each side reads those that lie within `size`. */
#ifndef WEFT_ABI_PROFILER_CALLS_H_
#define WEFT_ABI_PROFILER_CALLS_H_

/* NOLINTBEGIN(modernize-*): this header is also C. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common.h"

/* Later releases may append to these. */
typedef enum {
  weftFuncBroadcast = 0,
  weftFuncReduce = 1,
  weftFuncAllGather = 2,
  weftFuncReduceScatter = 3,
  weftFuncAllReduce = 4,
  weftFuncAlltoAll = 5,
  weftFuncAlltoAllv = 6,
  weftFuncGather = 7,
  weftFuncScatter = 8,
  weftFuncBarrier = 9,
  weftFuncSend = 10,
  weftFuncRecv = 11,
  weftFuncPutSignal = 12, /* Told as ncclUint8. From here on, calls have no sequence number and no id. */
  weftFuncSignal = 13,
  weftFuncWaitSignal = 14, /* One for each descriptor. Its count is that of the signals. */
  weftFuncInit = 15,       /* The first call of every communicator, however it was made. */
  weftFuncSplit = 16,      /* These three are calls of the parent. */
  weftFuncShrink = 17,
  weftFuncGrow = 18,
  weftFuncRevoke = 19,
  weftFuncFinalize = 20,
  weftFuncDestroy = 21,
  weftFuncAbort = 22,
  weftFuncSuspend = 23,
  weftFuncResume = 24,
  weftFuncWindowRegister = 25 /* Its count is in bytes. */
} weftFunc_t;

/* It and what it points to last until finalize. */
typedef struct {
  size_t size;
  uint64_t commId;   /* As NCCL's init gives it. It can repeat, under NCCL_COMM_ID. */
  uint64_t instance; /* Equal on the communicator's ranks, and unlike that of any other in any run. */
  uint64_t parent;   /* The instance that it was split or shrunk from, or 0. */
  const char* name;  /* Null if it has none. */
  /* For each rank, its rank in the ancestor that an init or a grow made. There it is 0, 1, 2 and so on. */
  const int* members;
  int nNodes;
  int nRanks;
  int rank;
  int device; /* -1 on the host. */
} weftProfilerComm_t;

/* Times are nanoseconds of CLOCK_MONOTONIC. Names last for ever, and arrays until the call has ended. */
typedef struct {
  size_t size;
  weftFunc_t func;
  int datatype; /* An ncclDataType_t, or -1. */
  int op;       /* An ncclRedOp_t, ncclNumOps for a pre-multiplied sum, or -1. */
  int peer;     /* The root or the peer, or -1. */
  uint64_t id;  /* See weft/sdk/operation_id.hpp. 0 if there is none. */
  /* From 0: a communicator's collectives in one row, and its sends to each peer and receives from each. */
  uint64_t sequence;
  uint64_t count;             /* As the caller gave it. */
  const uint64_t* sendCounts; /* For AlltoAllv, the elements for each rank. Otherwise null. */
  const uint64_t* recvCounts;
  const char* algorithm; /* As weftCommGetSchedule names them. Null unless it is a collective. */
  const char* protocol;
  int channels;
  bool inPlace;
  bool async;    /* The caller does not wait for its end. */
  bool captured; /* In a graph. It ends at once, and its replays are not reported. */
  /* The calls of a group that move data share a number, unique in the process; outside a group it is 0.
   * They are all issued at the outermost ncclGroupEnd, before any of them runs. */
  uint64_t group;
  int color; /* Of a Split. */
  int key;
  const int*
      excluded; /* The ranks that a Shrink leaves out: `count` of them. A Grow's count is the new size. */
  uint64_t issued;

  /* These are set when it ends. The times stay 0 if it was captured, or is a one-sided call on a GPU. */
  uint64_t started; /* Until then it was queued behind other calls. */
  uint64_t ended;
  uint64_t waited; /* How much of the time between those two it could not go on, for want of a peer. */
  ncclResult_t result;
} weftProfilerCall_t;

/* A plugin may export one under the name weftProfilerExtension, beside any version of NCCL's table. */
typedef struct {
  size_t size; /* sizeof(weftProfilerExtension_t) */
  /* Called in place of that table's init. Its other functions get the same context. */
  ncclResult_t (*init)(void** context, int* mask, const weftProfilerComm_t* comm, ncclDebugLogger_t logger);
  /* On the caller's thread, before the call can wait. `note` starts as 0. May be null. */
  ncclResult_t (*issueCall)(void* context, const weftProfilerCall_t* call, uint64_t* note);
  /* Once for each issued call, on any thread, also if it fails. May be null. */
  ncclResult_t (*endCall)(void* context, const weftProfilerCall_t* call, uint64_t note);
} weftProfilerExtension_t;
/* NOLINTEND(modernize-*) */

#endif
