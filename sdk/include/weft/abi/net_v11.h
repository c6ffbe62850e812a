/* Version 11 of the net plugin ABI (NCCL 2.28). init runs for each communicator, takes the configuration,
   and yields a context that finalize releases. */
#ifndef WEFT_ABI_NET_V11_H_
#define WEFT_ABI_NET_V11_H_

#include "net_v10.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
#define NCCL_NET_MAX_DEVS_PER_NIC_V11 NCCL_NET_MAX_DEVS_PER_NIC_V9

typedef ncclNetDeviceHandle_v10_t ncclNetDeviceHandle_v11_t;
typedef ncclNetVDeviceProps_v10_t ncclNetVDeviceProps_v11_t;
typedef ncclNetCommConfig_v10_t ncclNetCommConfig_v11_t;

typedef struct {
  char* name;
  char* pciPath;
  uint64_t guid;
  int ptrSupport;
  int regIsGlobal;
  int forceFlush;
  int speed;
  int port;
  float latency;
  int maxComms;
  int maxRecvs;
  ncclNetDeviceType netDeviceType;
  int netDeviceVersion;
  ncclNetVDeviceProps_v11_t vProps;
  size_t maxP2pBytes;
  size_t maxCollBytes;
  int maxMultiRequestSize;
} ncclNetProperties_v11_t;

/* Hints about coming traffic. Any field may be NCCL_NET_ATTR_UNDEF. */
typedef struct {
  int32_t maxConcurrentPeers;
  int32_t minConcurrentPeers;
  int32_t maxFlowsPerPeer;
  int32_t minFlowsPerPeer;
} ncclNetCommAttr_v11_t;

typedef struct {
  ncclNetCommAttr_v11_t sendCommAttr;
  ncclNetCommAttr_v11_t recvCommAttr;
  uint32_t op; /* Bit masks, like the next two. */
  uint32_t algo;
  uint32_t proto;
} ncclNetAttr_v11_t;

typedef struct {
  const char* name;
  ncclResult_t (*init)(void** context, uint64_t commId, ncclNetCommConfig_v11_t* config,
                       ncclDebugLogger_t logger, ncclProfilerCallback_t profiler);
  ncclResult_t (*devices)(int* count);
  ncclResult_t (*getProperties)(int device, ncclNetProperties_v11_t* properties);
  ncclResult_t (*listen)(void* context, int device, void* handle, void** listenComm);
  ncclResult_t (*connect)(void* context, int device, void* handle, void** sendComm,
                          ncclNetDeviceHandle_v11_t** sendDeviceComm);
  ncclResult_t (*accept)(void* listenComm, void** recvComm, ncclNetDeviceHandle_v11_t** recvDeviceComm);
  ncclResult_t (*regMr)(void* comm, void* data, size_t size, int type, void** memory);
  ncclResult_t (*regMrDmaBuf)(void* comm, void* data, size_t size, int type, uint64_t offset, int fd,
                              void** memory);
  ncclResult_t (*deregMr)(void* comm, void* memory);
  ncclResult_t (*isend)(void* sendComm, void* data, size_t size, int tag, void* memory, void* profilerHandle,
                        void** request);
  ncclResult_t (*irecv)(void* recvComm, int count, void** data, size_t* sizes, int* tags, void** memories,
                        void** profilerHandles, void** request);
  ncclResult_t (*iflush)(void* recvComm, int count, void** data, int* sizes, void** memories, void** request);
  ncclResult_t (*test)(void* request, int* done, int* sizes);
  ncclResult_t (*closeSend)(void* sendComm);
  ncclResult_t (*closeRecv)(void* recvComm);
  ncclResult_t (*closeListen)(void* listenComm);
  ncclResult_t (*getDeviceMr)(void* comm, void* memory, void** deviceMemory);
  ncclResult_t (*irecvConsumed)(void* recvComm, int count, void* request);
  ncclResult_t (*makeVDevice)(int* device, ncclNetVDeviceProps_v11_t* parts);
  ncclResult_t (*finalize)(void* context);
  ncclResult_t (*setNetAttr)(void* context, ncclNetAttr_v11_t* hints);
} ncclNet_v11_t;
/* NOLINTEND(modernize-*) */

#endif
