/* The NCCL and RCCL C API as Weft offers it. Valid as C and as C++; docs/api.md has the details. */
#ifndef NCCL_H_
#define NCCL_H_

/* NOLINTBEGIN(modernize-*): this header is also C. */
#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* The NCCL release whose API this header follows. */
#define NCCL_MAJOR 2
#define NCCL_MINOR 30
#define NCCL_PATCH 7
#define NCCL_SUFFIX ""
#define NCCL_VERSION(major, minor, patch) \
  ((major) * ((major) <= 2 && (minor) <= 8 ? 1000 : 10000) + (minor)*100 + (patch))
#define NCCL_VERSION_CODE 23007

#define RCCL_BFLOAT16 1
#define RCCL_FLOAT8 1
#define RCCL_GATHER_SCATTER 1
#define RCCL_ALLTOALLV 1
#define RCCL_ALLREDUCE_WITH_BIAS 1
#define RCCL_SUSPEND_RESUME 1
#define NCCL_COMM_DUMP 1

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct ncclComm* ncclComm_t;
typedef struct ncclWindow_vidmem* ncclWindow_t;
#define NCCL_COMM_NULL NULL

#define NCCL_UNIQUE_ID_BYTES 128
typedef struct {
  char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

typedef enum {
  ncclSuccess = 0,
  ncclUnhandledCudaError = 1,
  ncclSystemError = 2,
  ncclInternalError = 3,
  ncclInvalidArgument = 4,
  ncclInvalidUsage = 5,
  ncclRemoteError = 6,
  ncclInProgress = 7,
  ncclTimeout = 8,
  ncclNumResults = 9
} ncclResult_t;

typedef enum {
  ncclInt8 = 0,
  ncclChar = 0,
  ncclUint8 = 1,
  ncclInt32 = 2,
  ncclInt = 2,
  ncclUint32 = 3,
  ncclInt64 = 4,
  ncclUint64 = 5,
  ncclFloat16 = 6,
  ncclHalf = 6,
  ncclFloat32 = 7,
  ncclFloat = 7,
  ncclFloat64 = 8,
  ncclDouble = 8,
  ncclBfloat16 = 9,
  ncclFloat8e4m3 = 10,
  ncclFp8E4M3 = 10,
  ncclFloat8e5m2 = 11,
  ncclFp8E5M2 = 11,
  ncclNumTypes = 12
} ncclDataType_t;

/* Values from ncclNumOps up are made by ncclRedOpCreatePreMulSum. */
typedef enum {
  ncclSum = 0,
  ncclProd = 1,
  ncclMax = 2,
  ncclMin = 3,
  ncclAvg = 4,
  ncclNumOps = 5,
  ncclMaxRedOp = INT_MAX
} ncclRedOp_t;

typedef enum { ncclScalarDevice = 0, ncclScalarHostImmediate = 1 } ncclScalarResidence_t;

#define NCCL_API_MAGIC 0xcafebeef
#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_CONFIG_UNDEF_PTR NULL
#define NCCL_CTA_POLICY_DEFAULT 0
#define NCCL_CTA_POLICY_EFFICIENCY 1
#define NCCL_CTA_POLICY_ZERO 2

/* Start from NCCL_CONFIG_INITIALIZER. Weft uses blocking, netName, trafficClass, commName and maxCTAs.
 */
typedef struct {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int blocking;
  int cgaClusterSize;
  int minCTAs;
  int maxCTAs;
  const char* netName;
  int splitShare;
  int trafficClass;
  const char* commName;
  int collnetEnable;
  int CTAPolicy;
  int shrinkShare;
  int nvlsCTAs;
  int nChannelsPerNetPeer;
  int nvlinkCentricSched;
  int graphUsageMode;
  int numRmaCtx;
  int maxP2pPeers;
  int graphStreamOrdering;
} ncclConfig_t;

#define NCCL_CONFIG_INITIALIZER                                                                         \
  {                                                                                                     \
    sizeof(ncclConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE, INT_MIN, INT_MIN, INT_MIN, INT_MIN, NULL,  \
        INT_MIN, INT_MIN, NULL, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, INT_MIN, \
        INT_MIN, INT_MIN                                                                                \
  }

/* The library. */
ncclResult_t ncclGetVersion(int* version);
const char* ncclGetErrorString(ncclResult_t result);
/* The calling thread's last error, or else the process's. Valid until the thread calls it again. */
const char* ncclGetLastError(ncclComm_t comm);

/* Creation. One process makes the id, and every rank passes a copy. */
ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId);
ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config);
ncclResult_t ncclCommInitAll(ncclComm_t* comm, int ndev, const int* devlist);
/* Every rank passes the same ids in the same order. */
ncclResult_t ncclCommInitRankScalable(ncclComm_t* newcomm, int nranks, int myrank, int nId,
                                      ncclUniqueId* commIds, ncclConfig_t* config);

/* Children. A null config inherits the parent's. Parent and child are destroyed separately, in any order. */
#define NCCL_SPLIT_NOCOLOR (-1)
#define NCCL_SHRINK_DEFAULT 0
#define NCCL_SHRINK_ABORT 1
#define NCCL_REVOKE_DEFAULT 0
/* Every rank calls. Those of one color make a child, in the order of their keys. */
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* newcomm, ncclConfig_t* config);
/* Only the ranks that stay call. The parent may have failed. */
ncclResult_t ncclCommShrink(ncclComm_t comm, int* excludeRanksList, int excludeRanksCount,
                            ncclComm_t* newcomm, ncclConfig_t* config, int shrinkFlags);
/* One rank makes an id for one Grow. Members pass comm and rank -1; newcomers NULL, the id and their rank. */
ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* uniqueId);
ncclResult_t ncclCommGrow(ncclComm_t comm, int nRanks, const ncclUniqueId* uniqueId, int rank,
                          ncclComm_t* newcomm, ncclConfig_t* config);
/* Ends the rank's work and refuses more, but keeps the handle for Split, Shrink, Destroy and Abort. */
ncclResult_t ncclCommRevoke(ncclComm_t comm, int revokeFlags);

/* Ending. Finalize waits for issued work; Destroy also frees; Abort ends the work instead, from any thread.
 */
ncclResult_t ncclCommFinalize(ncclComm_t comm);
ncclResult_t ncclCommDestroy(ncclComm_t comm);
ncclResult_t ncclCommAbort(ncclComm_t comm);

/* Queries. */
ncclResult_t ncclCommCount(ncclComm_t comm, int* count);
ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank);
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device);
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError);

/* Memory. Peers on the same machine read a registered ncclMemAlloc buffer in place. */
ncclResult_t ncclMemAlloc(void** ptr, size_t size);
ncclResult_t ncclMemFree(void* ptr);
ncclResult_t ncclCommRegister(ncclComm_t comm, void* buff, size_t size, void** handle);
ncclResult_t ncclCommDeregister(ncclComm_t comm, void* handle);

/* Suspending gives back the memory of the links, until the resume. Every rank calls both. */
#define NCCL_SUSPEND_MEM 1
ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags);
ncclResult_t ncclCommResume(ncclComm_t comm);

/* What the rank holds now, in the memory of the communicator's device. */
typedef enum {
  ncclStatGpuMemSuspend = 0,   /* Bytes that suspending gives back. */
  ncclStatGpuMemSuspended = 1, /* 1 while it is suspended, or else 0. */
  ncclStatGpuMemPersist = 2,   /* Bytes that it keeps. */
  ncclStatGpuMemTotal = 3
} ncclCommMemStat_t;
ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t stat, uint64_t* value);

/* A window is a buffer on each rank that the others may put into. Every rank registers, in the same order,
 * and deregisters by itself. Weft needs neither the flags nor the alignment. */
#define NCCL_WIN_DEFAULT 0
#define NCCL_WIN_COLL_SYMMETRIC 1
#define NCCL_WIN_STRICT_ORDERING 2
#define NCCL_WIN_REQUIRED_ALIGNMENT 4096
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buff, size_t size, ncclWindow_t* win,
                                    int winFlags);
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win);
ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t win, void** outUserPtr);

/* A sum in which each rank's input is first multiplied by that rank's scalar. */
ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm);
ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm);

/* Data operations. Counts are elements, and per rank where a buffer has a block for each rank.
 * With a null stream the call is complete on return; with a weftStream_t it runs in the background. */
ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, void* stream);
ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, void* stream);
ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, void* stream);
ncclResult_t ncclBcast(void* buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       void* stream);
ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, void* stream);
ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, void* stream);
ncclResult_t ncclAlltoAll(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                          ncclComm_t comm, void* stream);
ncclResult_t ncclAlltoAllv(const void* sendbuff, const size_t* sendcounts, const size_t* sdispls,
                           void* recvbuff, const size_t* recvcounts, const size_t* rdispls,
                           ncclDataType_t datatype, ncclComm_t comm, void* stream);
ncclResult_t ncclGather(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                        ncclComm_t comm, void* stream);
ncclResult_t ncclScatter(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                         int root, ncclComm_t comm, void* stream);
ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      void* stream);
ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      void* stream);

/* One-sided calls, for which the peer makes none. Each put or signal is one signal, which comes after its
 * data and after the earlier ones. A wait uses up opCnt of a peer's signals. sigIdx, ctx and flags are 0. */
typedef struct {
  int opCnt;
  int peer;
  int sigIdx;
  int ctx;
} ncclWaitSignalDesc_t;
ncclResult_t ncclPutSignal(const void* localbuff, size_t count, ncclDataType_t datatype, int peer,
                           ncclWindow_t peerWin, size_t peerWinOffset, int sigIdx, int ctx,
                           unsigned int flags, ncclComm_t comm, void* stream);
ncclResult_t ncclSignal(int peer, int sigIdx, int ctx, unsigned int flags, ncclComm_t comm, void* stream);
ncclResult_t ncclWaitSignal(int nDesc, ncclWaitSignalDesc_t* signalDescs, ncclComm_t comm, void* stream);

/* Collectives with a configuration of their own, as in NCCL 2.31. It is the same on all ranks, or NULL. */
typedef struct ncclConfigExt { /* For other vendors' libraries. */
  struct ncclConfigExt* next;
  struct {
    int vendorId;
    int optionId;
  } key;
  union {
    int i;
    const char* s;
    void* raw;
  } val;
} ncclConfigExt_t;

/* Start from NCCL_COLLCONFIG_INITIALIZER. Weft ignores ext, nvlsCTAs, cgaClusterSize and CTAPolicy. */
typedef struct {
  size_t size;
  unsigned int magic;
  unsigned int version;
  ncclConfigExt_t* ext;
  int minCTAs;
  int maxCTAs;
  int nvlsCTAs;
  int cgaClusterSize;
  const char* algSelection; /* Such as "RING,TREE+^TREE_LL". */
  int forceAlgSelection;    /* With 0, a selection that cannot be met is ignored. */
  int CTAPolicy;
  uint64_t userProfilerTag;
} ncclCollConfig_t;

#define NCCL_COLLCONFIG_INITIALIZER                                                                        \
  {                                                                                                        \
    sizeof(ncclCollConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE, NULL, INT_MIN, INT_MIN, INT_MIN, INT_MIN, \
        NULL, 1, INT_MIN, 0                                                                                \
  }

ncclResult_t ncclAllReduceConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                                 ncclRedOp_t op, ncclComm_t comm, void* stream,
                                 const ncclCollConfig_t* config);
ncclResult_t ncclReduceConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                              ncclRedOp_t op, int root, ncclComm_t comm, void* stream,
                              const ncclCollConfig_t* config);
ncclResult_t ncclBroadcastConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                                 int root, ncclComm_t comm, void* stream, const ncclCollConfig_t* config);
ncclResult_t ncclAllGatherConfig(const void* sendbuff, void* recvbuff, size_t sendcount,
                                 ncclDataType_t datatype, ncclComm_t comm, void* stream,
                                 const ncclCollConfig_t* config);
ncclResult_t ncclReduceScatterConfig(const void* sendbuff, void* recvbuff, size_t recvcount,
                                     ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, void* stream,
                                     const ncclCollConfig_t* config);
ncclResult_t ncclAlltoAllConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                                ncclComm_t comm, void* stream, const ncclCollConfig_t* config);
ncclResult_t ncclGatherConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                              int root, ncclComm_t comm, void* stream, const ncclCollConfig_t* config);
ncclResult_t ncclScatterConfig(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                               int root, ncclComm_t comm, void* stream, const ncclCollConfig_t* config);

/* RCCL's. The first folds each rank's own `acc` into its result, and the next two are older spellings. */
ncclResult_t ncclAllReduceWithBias(const void* sendbuff, void* recvbuff, size_t count,
                                   ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, void* stream,
                                   const void* acc);
ncclResult_t ncclAllToAll(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                          ncclComm_t comm, void* stream);
ncclResult_t ncclAllToAllv(const void* sendbuff, const size_t* sendcounts, const size_t* sdispls,
                           void* recvbuff, const size_t* recvcounts, const size_t* rdispls,
                           ncclDataType_t datatype, ncclComm_t comm, void* stream);

/* Weft runs no MSCCL programs: these return ncclInvalidUsage. */
typedef int mscclAlgoHandle_t;
ncclResult_t mscclLoadAlgo(const char* path, mscclAlgoHandle_t* handle, int rank);
ncclResult_t mscclRunAlgo(const void* sendBuff, const size_t* sendCounts, const size_t* sDisPls,
                          void* recvBuff, const size_t* recvCounts, const size_t* rDisPls, size_t count,
                          ncclDataType_t dataType, int root, int peer, ncclRedOp_t op,
                          mscclAlgoHandle_t handle, ncclComm_t comm, void* stream);
ncclResult_t mscclUnloadAlgo(mscclAlgoHandle_t handle);

/* Groups nest, per thread. The outermost end advances all of the group's calls together. */
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

/* Ends a group without running it. Start from NCCL_SIM_INFO_INITIALIZER. */
typedef struct {
  size_t size;
  unsigned int magic;
  unsigned int version;
  float estimatedTime; /* In microseconds. */
} ncclSimInfo_t;
#define NCCL_UNDEF_FLOAT (-1.0f)
#define NCCL_SIM_INFO_INITIALIZER \
  { sizeof(ncclSimInfo_t), 0x74685283, NCCL_VERSION_CODE, NCCL_UNDEF_FLOAT }
ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* simInfo);

/* Settings, by the names in docs/settings.md. A handle lasts as long as the process. A text or table that a
 * function returns is valid until the thread calls that function again. */
typedef struct ncclParamHandle* ncclParamHandle_t;
ncclResult_t ncclParamBind(ncclParamHandle_t* out, const char* key);
/* Any setting but a text, if the value fits the type. */
ncclResult_t ncclParamGetI8(ncclParamHandle_t h, int8_t* out);
ncclResult_t ncclParamGetI16(ncclParamHandle_t h, int16_t* out);
ncclResult_t ncclParamGetI32(ncclParamHandle_t h, int32_t* out);
ncclResult_t ncclParamGetI64(ncclParamHandle_t h, int64_t* out);
ncclResult_t ncclParamGetU8(ncclParamHandle_t h, uint8_t* out);
ncclResult_t ncclParamGetU16(ncclParamHandle_t h, uint16_t* out);
ncclResult_t ncclParamGetU32(ncclParamHandle_t h, uint32_t* out);
ncclResult_t ncclParamGetU64(ncclParamHandle_t h, uint64_t* out);
/* Any setting but a number or a switch. */
ncclResult_t ncclParamGetStr(ncclParamHandle_t h, const char** out);
/* The bytes of a text with its terminator, of a bool for a switch, an int for a choice, or else 64 bits. */
ncclResult_t ncclParamGet(ncclParamHandle_t h, void* out, int maxLen, int* len);
/* Any setting, as text. */
ncclResult_t ncclParamGetParameter(const char* key, const char** value, int* valueLen);
ncclResult_t ncclParamGetAllParameterKeys(const char*** table, int* tableLen);
/* Prints every value and its origin to standard output. */
void ncclParamDumpAll(void);
/* Reads NCCL_DEBUG, NCCL_DEBUG_SUBSYS and NCCL_DEBUG_FILE again. */
void ncclResetDebugInit(void);

/* Each function has a second name with a leading p, for libraries that stand in for the first. */
#define WEFT_ALIAS(name) extern __typeof__(name) p##name;
/* clang-format off */
WEFT_ALIAS(ncclGetVersion) WEFT_ALIAS(ncclGetErrorString) WEFT_ALIAS(ncclGetLastError)
WEFT_ALIAS(ncclGetUniqueId) WEFT_ALIAS(ncclCommInitRank) WEFT_ALIAS(ncclCommInitRankConfig)
WEFT_ALIAS(ncclCommInitAll) WEFT_ALIAS(ncclCommInitRankScalable) WEFT_ALIAS(ncclCommSplit)
WEFT_ALIAS(ncclCommShrink) WEFT_ALIAS(ncclCommGetUniqueId) WEFT_ALIAS(ncclCommGrow) WEFT_ALIAS(ncclCommRevoke)
WEFT_ALIAS(ncclCommFinalize) WEFT_ALIAS(ncclCommDestroy) WEFT_ALIAS(ncclCommAbort) WEFT_ALIAS(ncclCommCount)
WEFT_ALIAS(ncclCommUserRank) WEFT_ALIAS(ncclCommCuDevice) WEFT_ALIAS(ncclCommGetAsyncError)
WEFT_ALIAS(ncclMemAlloc) WEFT_ALIAS(ncclMemFree) WEFT_ALIAS(ncclCommRegister) WEFT_ALIAS(ncclCommDeregister)
WEFT_ALIAS(ncclCommSuspend) WEFT_ALIAS(ncclCommResume) WEFT_ALIAS(ncclCommMemStats)
WEFT_ALIAS(ncclCommWindowRegister) WEFT_ALIAS(ncclCommWindowDeregister) WEFT_ALIAS(ncclWinGetUserPtr)
WEFT_ALIAS(ncclRedOpCreatePreMulSum) WEFT_ALIAS(ncclRedOpDestroy) WEFT_ALIAS(ncclAllReduce)
WEFT_ALIAS(ncclReduce) WEFT_ALIAS(ncclBroadcast) WEFT_ALIAS(ncclBcast) WEFT_ALIAS(ncclAllGather)
WEFT_ALIAS(ncclReduceScatter) WEFT_ALIAS(ncclAlltoAll) WEFT_ALIAS(ncclAlltoAllv) WEFT_ALIAS(ncclGather)
WEFT_ALIAS(ncclScatter) WEFT_ALIAS(ncclSend) WEFT_ALIAS(ncclRecv) WEFT_ALIAS(ncclPutSignal)
WEFT_ALIAS(ncclSignal) WEFT_ALIAS(ncclWaitSignal) WEFT_ALIAS(ncclAllReduceConfig) WEFT_ALIAS(ncclReduceConfig)
WEFT_ALIAS(ncclBroadcastConfig) WEFT_ALIAS(ncclAllGatherConfig) WEFT_ALIAS(ncclReduceScatterConfig)
WEFT_ALIAS(ncclAlltoAllConfig) WEFT_ALIAS(ncclGatherConfig) WEFT_ALIAS(ncclScatterConfig)
WEFT_ALIAS(ncclAllReduceWithBias) WEFT_ALIAS(ncclAllToAll) WEFT_ALIAS(ncclAllToAllv) WEFT_ALIAS(mscclLoadAlgo)
WEFT_ALIAS(mscclRunAlgo) WEFT_ALIAS(mscclUnloadAlgo) WEFT_ALIAS(ncclGroupStart) WEFT_ALIAS(ncclGroupEnd)
WEFT_ALIAS(ncclGroupSimulateEnd) WEFT_ALIAS(ncclParamBind) WEFT_ALIAS(ncclParamGetI8)
WEFT_ALIAS(ncclParamGetI16) WEFT_ALIAS(ncclParamGetI32) WEFT_ALIAS(ncclParamGetI64) WEFT_ALIAS(ncclParamGetU8)
WEFT_ALIAS(ncclParamGetU16) WEFT_ALIAS(ncclParamGetU32) WEFT_ALIAS(ncclParamGetU64)
WEFT_ALIAS(ncclParamGetStr) WEFT_ALIAS(ncclParamGet) WEFT_ALIAS(ncclParamGetParameter)
WEFT_ALIAS(ncclParamGetAllParameterKeys) WEFT_ALIAS(ncclParamDumpAll) WEFT_ALIAS(ncclResetDebugInit)
/* clang-format on */
#undef WEFT_ALIAS

#pragma GCC visibility pop
#ifdef __cplusplus
}

extern "C++" {
#include <string>
#include <unordered_map>

/* RCCL's. Adds facts about the rank to the map, each as a JSON value. */
__attribute__((visibility("default"))) ncclResult_t ncclCommDump(
    ncclComm_t comm, std::unordered_map<std::string, std::string>& map);
}
#endif
/* NOLINTEND(modernize-*) */

#endif
