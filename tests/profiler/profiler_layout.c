/* Compiles the profiler ABI as C and holds it to the layout that existing 64-bit plugins were built with. */
#include <weft/abi/profiler.h>

#define FIELD(version, field, offset, size)                                                \
  _Static_assert(offsetof(ncclProfilerEventDescr_v##version##_t, field) == (offset) &&     \
                     sizeof(((ncclProfilerEventDescr_v##version##_t*)0)->field) == (size), \
                 #field)
#define TOTAL(type, size) _Static_assert(sizeof(type) == (size), #type)

FIELD(1, coll.func, 48, 1);
FIELD(1, coll.datatype, 84, 1);
FIELD(1, coll.op, 88, 4);
FIELD(1, coll.algo, 106, 1);
FIELD(1, coll.proto, 107, 1);
FIELD(1, coll.isCollnet, 108, 4);
FIELD(1, coll.isNvls, 112, 4);
FIELD(1, p2p.func, 40, 1);
FIELD(1, p2p.datatype, 56, 1);

#define IN_V12(version)                      \
  FIELD(version, coll.trafficBytes, 96, 8);  \
  FIELD(version, coll.nMaxChannels, 104, 1); \
  FIELD(version, coll.nWarps, 105, 1)
IN_V12(1);
IN_V12(2);

#define IN_V123(version)                 \
  FIELD(version, coll.name, 24, 8);      \
  FIELD(version, coll.commHash, 32, 8);  \
  FIELD(version, coll.seqNumber, 40, 8); \
  FIELD(version, coll.sendBuff, 56, 8);  \
  FIELD(version, coll.recvBuff, 64, 8);  \
  FIELD(version, coll.count, 72, 8);     \
  FIELD(version, coll.root, 80, 4);      \
  FIELD(version, p2p.name, 24, 8);       \
  FIELD(version, p2p.commHash, 32, 8);   \
  FIELD(version, p2p.buff, 48, 8);       \
  FIELD(version, p2p.count, 64, 8);      \
  FIELD(version, p2p.peer, 72, 4)
IN_V123(1);
IN_V123(2);
IN_V123(3);

#define IN_V1234(version) FIELD(version, type, 0, 1)
IN_V1234(1);
IN_V1234(2);
IN_V1234(3);
IN_V1234(4);

#define IN_V1234567(version)                \
  FIELD(version, parentObj, 8, 8);          \
  FIELD(version, rank, 16, 4);              \
  FIELD(version, proxyOp.pid, 24, 4);       \
  FIELD(version, proxyOp.channelId, 28, 1); \
  FIELD(version, proxyOp.peer, 32, 4);      \
  FIELD(version, proxyOp.nSteps, 36, 4);    \
  FIELD(version, proxyOp.chunkSize, 40, 4); \
  FIELD(version, proxyOp.isSend, 44, 4);    \
  FIELD(version, proxyStep.step, 24, 4)
IN_V1234567(1);
IN_V1234567(2);
IN_V1234567(3);
IN_V1234567(4);
IN_V1234567(5);
IN_V1234567(6);
IN_V1234567(7);

FIELD(2, coll.algo, 112, 8);
FIELD(2, coll.proto, 120, 8);

#define IN_V23(version)                 \
  FIELD(version, coll.func, 48, 8);     \
  FIELD(version, coll.datatype, 88, 8); \
  FIELD(version, p2p.func, 40, 8);      \
  FIELD(version, p2p.datatype, 56, 8)
IN_V23(2);
IN_V23(3);

FIELD(3, coll.nMaxChannels, 96, 1);
FIELD(3, coll.nWarps, 97, 1);
FIELD(3, coll.algo, 104, 8);
FIELD(3, coll.proto, 112, 8);

#define IN_V34567(version)                   \
  FIELD(version, kernelCh.channelId, 24, 1); \
  FIELD(version, netPlugin.id, 24, 8);       \
  FIELD(version, netPlugin.data, 32, 8)
IN_V34567(3);
IN_V34567(4);
IN_V34567(5);
IN_V34567(6);
IN_V34567(7);

#define IN_V4567(version)                \
  FIELD(version, coll.seqNumber, 24, 8); \
  FIELD(version, coll.func, 32, 8);      \
  FIELD(version, coll.sendBuff, 40, 8);  \
  FIELD(version, coll.recvBuff, 48, 8);  \
  FIELD(version, coll.count, 56, 8);     \
  FIELD(version, coll.root, 64, 4);      \
  FIELD(version, coll.datatype, 72, 8);  \
  FIELD(version, coll.nChannels, 80, 1); \
  FIELD(version, coll.nWarps, 81, 1);    \
  FIELD(version, coll.algo, 88, 8);      \
  FIELD(version, coll.proto, 96, 8);     \
  FIELD(version, p2p.func, 24, 8);       \
  FIELD(version, p2p.buff, 32, 8);       \
  FIELD(version, p2p.datatype, 40, 8);   \
  FIELD(version, p2p.count, 48, 8);      \
  FIELD(version, p2p.peer, 56, 4);       \
  FIELD(version, p2p.nChannels, 60, 1);  \
  FIELD(version, kernelCh.pTimer, 32, 8)
IN_V4567(4);
IN_V4567(5);
IN_V4567(6);
IN_V4567(7);

#define IN_V567(version)                         \
  FIELD(version, type, 0, 8);                    \
  FIELD(version, groupApi.graphCaptured, 24, 1); \
  FIELD(version, groupApi.groupDepth, 28, 4);    \
  FIELD(version, collApi.func, 24, 8);           \
  FIELD(version, collApi.count, 32, 8);          \
  FIELD(version, collApi.datatype, 40, 8);       \
  FIELD(version, collApi.root, 48, 4);           \
  FIELD(version, collApi.stream, 56, 8);         \
  FIELD(version, collApi.graphCaptured, 64, 1);  \
  FIELD(version, p2pApi.func, 24, 8);            \
  FIELD(version, p2pApi.count, 32, 8);           \
  FIELD(version, p2pApi.datatype, 40, 8);        \
  FIELD(version, p2pApi.stream, 48, 8);          \
  FIELD(version, p2pApi.graphCaptured, 56, 1);   \
  FIELD(version, kernelLaunch.stream, 24, 8);    \
  FIELD(version, coll.parentGroup, 104, 8);      \
  FIELD(version, p2p.parentGroup, 64, 8)
IN_V567(5);
IN_V567(6);
IN_V567(7);

#define IN_V67(version)                          \
  FIELD(version, ceColl.seqNumber, 24, 8);       \
  FIELD(version, ceColl.func, 32, 8);            \
  FIELD(version, ceColl.sendBuff, 40, 8);        \
  FIELD(version, ceColl.recvBuff, 48, 8);        \
  FIELD(version, ceColl.count, 56, 8);           \
  FIELD(version, ceColl.root, 64, 4);            \
  FIELD(version, ceColl.datatype, 72, 8);        \
  FIELD(version, ceColl.syncStrategy, 80, 8);    \
  FIELD(version, ceColl.intraBatchSync, 88, 1);  \
  FIELD(version, ceColl.batchSize, 92, 4);       \
  FIELD(version, ceColl.numBatches, 96, 4);      \
  FIELD(version, ceColl.ceSeqNum, 100, 4);       \
  FIELD(version, ceColl.stream, 104, 8);         \
  FIELD(version, ceCollSync.isComplete, 24, 1);  \
  FIELD(version, ceCollSync.nRanks, 28, 4);      \
  FIELD(version, ceCollBatch.numOps, 24, 4);     \
  FIELD(version, ceCollBatch.totalBytes, 32, 8); \
  FIELD(version, ceCollBatch.useIntraSync, 40, 1)
IN_V67(6);
IN_V67(7);

FIELD(7, collApi.userTag, 72, 8);
FIELD(7, p2pApi.userTag, 64, 8);
FIELD(7, coll.kernelVariant, 112, 8);
FIELD(7, coll.isSymColl, 120, 1);
FIELD(7, coll.userTag, 128, 8);
FIELD(7, p2p.userTag, 72, 8);
FIELD(7, ceColl.userTag, 112, 8);
FIELD(7, kernelPhase.channelId, 24, 1);
FIELD(7, kernelPhase.phaseId, 25, 1);
FIELD(7, kernelPhase.phaseName, 32, 8);
FIELD(7, kernelPhase.pTimer, 40, 8);

TOTAL(ncclProfilerEventDescr_v1_t, 120);
TOTAL(ncclProfilerEventStateArgs_v1_t, 16);
TOTAL(ncclProfiler_v1_t, 48);
TOTAL(ncclProfilerEventDescr_v2_t, 128);
TOTAL(ncclProfilerEventStateArgs_v2_t, 16);
TOTAL(ncclProfiler_v2_t, 48);
TOTAL(ncclProfilerEventDescr_v3_t, 120);
TOTAL(ncclProfilerEventStateArgs_v3_t, 16);
TOTAL(ncclProfiler_v3_t, 48);
TOTAL(ncclProfilerEventDescr_v4_t, 104);
TOTAL(ncclProfilerEventStateArgs_v4_t, 8);
TOTAL(ncclProfiler_v4_t, 48);
TOTAL(ncclProfilerEventDescr_v5_t, 112);
TOTAL(ncclProfilerEventStateArgs_v5_t, 8);
TOTAL(ncclProfiler_v5_t, 48);
TOTAL(ncclProfilerEventDescr_v6_t, 112);
TOTAL(ncclProfiler_v6_t, 48);
TOTAL(ncclProfilerEventDescr_v7_t, 136);
TOTAL(ncclProfiler_v7_t, 48);
