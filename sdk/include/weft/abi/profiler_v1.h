/* Version 1 of the profiler plugin ABI, exported as ncclProfiler_v1. */
#ifndef WEFT_ABI_PROFILER_V1_H_
#define WEFT_ABI_PROFILER_V1_H_

#include "profiler_common.h"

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
      uint8_t func;
      const void* sendBuff;
      void* recvBuff;
      size_t count;
      int root;
      uint8_t datatype;
      uint32_t op;
      size_t trafficBytes;
      uint8_t nMaxChannels;
      uint8_t nWarps;
      uint8_t algo;
      uint8_t proto;
      int isCollnet;
      int isNvls;
    } coll;
    struct {
      const char* name;
      uint64_t commHash;
      uint8_t func;
      void* buff;
      uint8_t datatype;
      size_t count;
      int peer;
    } p2p;
    weftProfilerProxyOp_t proxyOp;
    weftProfilerProxyStep_t proxyStep;
  };
} ncclProfilerEventDescr_v1_t;

typedef union {
  struct {
    size_t transSize;
    int steps;
  } proxyOp;
  struct {
    int appendedProxyOps;
  } proxyCtrl;
} ncclProfilerEventStateArgs_v1_t;
typedef ncclProfilerEventState_t ncclProfilerEventState_v1_t;

typedef struct {
  const char* name;
  ncclResult_t (*init)(void** context, int* mask);
  ncclResult_t (*startEvent)(void* context, void** event, ncclProfilerEventDescr_v1_t* descriptor);
  ncclResult_t (*stopEvent)(void* event);
  ncclResult_t (*recordEventState)(void* event, ncclProfilerEventState_v1_t state,
                                   ncclProfilerEventStateArgs_v1_t* arguments);
  ncclResult_t (*finalize)(void* context);
} ncclProfiler_v1_t;
/* NOLINTEND(modernize-*) */

#endif
