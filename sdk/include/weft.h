/* What Weft adds to the NCCL API. Valid as C and as C++; docs/api.md has the details. */
#ifndef WEFT_H_
#define WEFT_H_

#include "nccl.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* For a library within a program, which cannot choose the program's settings. The id is new and random also
 * under NCCL_COMM_ID, and `device` is a value of WEFT_DEVICE that takes its place. Otherwise these are
 * ncclGetUniqueId and ncclCommInitRankConfig. */
ncclResult_t weftGetFreshId(ncclUniqueId* uniqueId);
ncclResult_t weftCommInitRankOn(const char* device, ncclComm_t* comm, int nranks, ncclUniqueId commId,
                                int rank, ncclConfig_t* config);

/* While a collective, Send or Recv on the host sleeps on this thread, the thread calls this at least every
 * 50 ms. A result other than 0 fails the call as WEFT_TIMEOUT does. Of Weft's functions it may call only
 * ncclCommAbort, ncclCommRevoke and the queries. NULL takes it back. */
typedef int (*weftWaitCallback_t)(void* userData);
ncclResult_t weftSetWaitCallback(weftWaitCallback_t callback, void* userData);

/* Completes on no rank before every rank has reached it. */
ncclResult_t weftBarrier(ncclComm_t comm, void* stream);

/* The ranks that this one knows to have died, left or been cut off, in order: what ncclCommShrink must
 * exclude. It writes the first `room` of them, and how many there are. A Shrink that fails for another rank
 * adds that one. */
ncclResult_t weftCommGetLostRanks(ncclComm_t comm, int* ranks, int room, int* count);

/* A host stream runs the calls given to it in order, on a thread of its own. */
typedef struct weftStream* weftStream_t;

ncclResult_t weftStreamCreate(weftStream_t* stream);

/* Waits for the stream's work, then frees it. */
ncclResult_t weftStreamDestroy(weftStream_t stream);

/* Waits for the work queued so far, and returns the first error since the last completed wait.
 * After timeoutMs it returns ncclTimeout and the work goes on: 0 polls, and a negative value never times out.
 */
ncclResult_t weftStreamSynchronize(weftStream_t stream, int64_t timeoutMs);

/* Runs on the stream's thread after the work queued before it, with that work's first error since the
 * previous callback. It must not wait for its own stream. */
typedef void (*weftStreamCallback_t)(ncclResult_t result, void* userData);
ncclResult_t weftStreamAddCallback(weftStream_t stream, weftStreamCallback_t callback, void* userData);

/* Steers AllReduce, Reduce, Broadcast, AllGather and ReduceScatter on this communicator from the next call
 * on, over settings and the tuner. Every rank must do the same, between the same two collectives.
 *
 *   parameter      value
 *   "algorithm"    As in NCCL_ALGO: "Ring", or "Tree,Ring;AllGather:^PAT"
 *   "protocol"     As in NCCL_PROTO
 *   "channels"     A number in the same clauses: "4", or "2;AllReduce:4"
 *   "chunkBytes"   The same, for the most that one message holds
 *
 * The value replaces the parameter's earlier one, and NULL takes that back. */
ncclResult_t weftCommSetSchedule(ncclComm_t comm, const char* parameter, const char* value);

typedef enum {
  weftDecidedByModel = 0, /* The cost model. */
  weftDecidedByTuner = 1,
  weftDecidedBySetting = 2,
  weftDecidedByApi = 3 /* weftCommSetSchedule. */
} weftDecider_t;

/* Later releases may append fields. They write none beyond `size`. */
typedef struct {
  size_t size;
  const char* algorithm; /* This and the next last for ever, and weftCommSetSchedule takes them. */
  const char* protocol;
  int channels;
  weftDecider_t decidedBy; /* Who chose the algorithm. */
  size_t chunkBytes;
  double microseconds;     /* The cost model's estimate. */
  const char* explanation; /* Lines for people to read. They last until this thread asks again. */
} weftSchedule_t;
#define WEFT_SCHEDULE_INITIALIZER \
  { sizeof(weftSchedule_t), NULL, NULL, 0, weftDecidedByModel, 0, 0.0, NULL }

/* Tells how a call such as "AllReduce" would run now, or gives the error that it would get. Nothing is sent,
 * but the tuner is asked. */
ncclResult_t weftCommGetSchedule(ncclComm_t comm, const char* collective, size_t count,
                                 ncclDataType_t datatype, weftSchedule_t* result);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
