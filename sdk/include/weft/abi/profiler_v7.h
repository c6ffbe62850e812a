/* Version 7 of the profiler plugin ABI, exported as ncclProfiler_v7. It adds tags and KernelPhase. */
#ifndef WEFT_ABI_PROFILER_V7_H_
#define WEFT_ABI_PROFILER_V7_H_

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
      uint64_t userTag;
    } collApi;
    struct {
      const char* func;
      size_t count;
      const char* datatype;
      void* stream;
      bool graphCaptured;
      uint64_t userTag;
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
      const char* kernelVariant;
      bool isSymColl;
      uint64_t userTag;
    } coll;
    struct {
      const char* func;
      void* buff;
      const char* datatype;
      size_t count;
      int peer;
      uint8_t nChannels;
      void* parentGroup;
      uint64_t userTag;
    } p2p;
    weftProfilerProxyOp_t proxyOp;
    weftProfilerProxyStep_t proxyStep;
    struct {
      uint8_t channelId;
      uint64_t pTimer; /* The start, in nanoseconds. */
    } kernelCh;
    weftProfilerNetPlugin_t netPlugin;
    struct {
      uint64_t seqNumber;
      const char* func;
      const void* sendBuff;
      void* recvBuff;
      size_t count;
      int root;
      const char* datatype;
      const char* syncStrategy;
      bool intraBatchSync;
      uint32_t batchSize;
      uint32_t numBatches;
      uint32_t ceSeqNum;
      void* stream;
      uint64_t userTag;
    } ceColl;
    struct {
      bool isComplete;
      int nRanks;
    } ceCollSync;
    struct {
      int numOps;
      size_t totalBytes;
      bool useIntraSync;
    } ceCollBatch;
    struct {
      uint8_t channelId;
      uint8_t phaseId;
      const char* phaseName;
      uint64_t pTimer;
    } kernelPhase;
  };
} ncclProfilerEventDescr_v7_t;

typedef ncclProfilerEventStateArgs_v4_t ncclProfilerEventStateArgs_v7_t;
typedef ncclProfilerEventState_t ncclProfilerEventState_v7_t;

typedef struct {
  const char* name;
  /* Runs once for each communicator. The mask is the process's, and the plugin may change it at any time. */
  ncclResult_t (*init)(void** context, uint64_t commId, int* mask, const char* commName, int nNodes,
                       int nRanks, int rank, ncclDebugLogger_t logger);
  /* A null handle declines the event. A stopped event can still be named as the parent of later ones. */
  ncclResult_t (*startEvent)(void* context, void** event, ncclProfilerEventDescr_v7_t* descriptor);
  ncclResult_t (*stopEvent)(void* event);
  ncclResult_t (*recordEventState)(void* event, ncclProfilerEventState_v7_t state,
                                   ncclProfilerEventStateArgs_v7_t* arguments);
  ncclResult_t (*finalize)(void* context);
} ncclProfiler_v7_t;
/* NOLINTEND(modernize-*) */

#endif
