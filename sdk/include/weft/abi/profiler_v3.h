/* Version 3 of the profiler plugin ABI, exported as ncclProfiler_v3. It adds KernelCh and NetPlugin. */
#ifndef WEFT_ABI_PROFILER_V3_H_
#define WEFT_ABI_PROFILER_V3_H_

#include "profiler_v1.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
typedef struct {
  uint8_t type;
  void* parentObj;
  int rank;
  union {
    struct {
      const char* name;
      uint64_t commHash;
      uint64_t seqNumber;
      const char* func;
      const void* sendBuff;
      void* recvBuff;
      size_t count;
      int root;
      const char* datatype;
      uint8_t nMaxChannels;
      uint8_t nWarps;
      const char* algo;
      const char* proto;
    } coll;
    struct {
      const char* name;
      uint64_t commHash;
      const char* func;
      void* buff;
      const char* datatype;
      size_t count;
      int peer;
    } p2p;
    weftProfilerProxyOp_t proxyOp;
    weftProfilerProxyStep_t proxyStep;
    struct {
      uint8_t channelId;
    } kernelCh;
    weftProfilerNetPlugin_t netPlugin;
  };
} ncclProfilerEventDescr_v3_t;

typedef ncclProfilerEventStateArgs_v1_t ncclProfilerEventStateArgs_v3_t;
typedef ncclProfilerEventState_t ncclProfilerEventState_v3_t;

typedef struct {
  const char* name;
  ncclResult_t (*init)(void** context, int* mask);
  ncclResult_t (*startEvent)(void* context, void** event, ncclProfilerEventDescr_v3_t* descriptor);
  ncclResult_t (*stopEvent)(void* event);
  ncclResult_t (*recordEventState)(void* event, ncclProfilerEventState_v3_t state,
                                   ncclProfilerEventStateArgs_v3_t* arguments);
  ncclResult_t (*finalize)(void* context);
} ncclProfiler_v3_t;
/* NOLINTEND(modernize-*) */

#endif
