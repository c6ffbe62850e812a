/* What Weft adds to the NCCL API. Valid as C and as C++; docs/api.md has the details. */
#ifndef WEFT_H_
#define WEFT_H_

#include "nccl.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Completes on no rank before every rank has reached it. */
ncclResult_t weftBarrier(ncclComm_t comm, void* stream);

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

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
