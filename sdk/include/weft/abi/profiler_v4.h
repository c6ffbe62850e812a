/* Version 4 of the profiler plugin ABI, exported as ncclProfiler_v4. init hears of the communicator, and
 * KernelCh has times. */
#ifndef WEFT_ABI_PROFILER_V4_H_
#define WEFT_ABI_PROFILER_V4_H_

#include "profiler_common.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
typedef struct {
  uint8_t type;
  void* parentObj;
  int rank;
  union {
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
    } coll;
    struct {
      const char* func;
      void* buff;
      const char* datatype;
      size_t count;
      int peer;
      uint8_t nChannels;
    } p2p;
    weftProfilerProxyOp_t proxyOp;
    weftProfilerProxyStep_t proxyStep;
    struct {
      uint8_t channelId;
      uint64_t pTimer; /* The start, in nanoseconds. */
    } kernelCh;
    weftProfilerNetPlugin_t netPlugin;
  };
} ncclProfilerEventDescr_v4_t;

typedef union {
  struct {
    size_t transSize;
  } proxyStep;
  struct {
    int appendedProxyOps;
  } proxyCtrl;
  struct {
    void* data;
  } netPlugin;
  struct {
    uint64_t pTimer;
  } kernelCh;
} ncclProfilerEventStateArgs_v4_t;
typedef ncclProfilerEventState_t ncclProfilerEventState_v4_t;

typedef struct {
  const char* name;
  ncclResult_t (*init)(void** context, int* mask, const char* commName, uint64_t commHash, int nNodes,
                       int nRanks, int rank, ncclDebugLogger_t logger);
  ncclResult_t (*startEvent)(void* context, void** event, ncclProfilerEventDescr_v4_t* descriptor);
  ncclResult_t (*stopEvent)(void* event);
  ncclResult_t (*recordEventState)(void* event, ncclProfilerEventState_v4_t state,
                                   ncclProfilerEventStateArgs_v4_t* arguments);
  ncclResult_t (*finalize)(void* context);
} ncclProfiler_v4_t;
/* NOLINTEND(modernize-*) */

#endif
