/* Version 5 of the profiler plugin ABI, exported as ncclProfiler_v5. It adds the API events, under which Coll
 * and P2p now hang. */
#ifndef WEFT_ABI_PROFILER_V5_H_
#define WEFT_ABI_PROFILER_V5_H_

#include "profiler_v4.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
typedef struct {
  uint64_t type;
  void* parentObj;
  int rank;
  union {
    struct {
      bool graphCaptured;
      int groupDepth;
    } groupApi;
    struct {
      const char* func;
      size_t count;
      const char* datatype;
      int root;
      void* stream;
      bool graphCaptured;
    } collApi;
    struct {
      const char* func;
      size_t count;
      const char* datatype;
      void* stream;
      bool graphCaptured;
    } p2pApi;
    struct {
      void* stream;
    } kernelLaunch;
    struct {
      uint64_t seqNumber;
      const char* func;
      const void* sendBuff;
      void* recvBuff;
      size_t count;
      int root;
      const char* datatype;
      uint8_t nChannels;
      uint8_t nWarps;
      const char* algo;
      const char* proto;
      void* parentGroup;
    } coll;
    struct {
      const char* func;
      void* buff;
      const char* datatype;
      size_t count;
      int peer;
      uint8_t nChannels;
      void* parentGroup;
    } p2p;
    weftProfilerProxyOp_t proxyOp;
    weftProfilerProxyStep_t proxyStep;
    struct {
      uint8_t channelId;
      uint64_t pTimer; /* The start, in nanoseconds. */
    } kernelCh;
    weftProfilerNetPlugin_t netPlugin;
  };
} ncclProfilerEventDescr_v5_t;

typedef ncclProfilerEventStateArgs_v4_t ncclProfilerEventStateArgs_v5_t;
typedef ncclProfilerEventState_t ncclProfilerEventState_v5_t;

typedef struct {
  const char* name;
  ncclResult_t (*init)(void** context, uint64_t commId, int* mask, const char* commName, int nNodes,
                       int nRanks, int rank, ncclDebugLogger_t logger);
  ncclResult_t (*startEvent)(void* context, void** event, ncclProfilerEventDescr_v5_t* descriptor);
  ncclResult_t (*stopEvent)(void* event);
  ncclResult_t (*recordEventState)(void* event, ncclProfilerEventState_v5_t state,
                                   ncclProfilerEventStateArgs_v5_t* arguments);
  ncclResult_t (*finalize)(void* context);
} ncclProfiler_v5_t;
/* NOLINTEND(modernize-*) */

#endif
