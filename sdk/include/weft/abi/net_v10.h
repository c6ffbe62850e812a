/* Version 10 of the net plugin ABI (NCCL 2.26). It adds the profiler's callback and handles, and a
   configuration for each connection. */
#ifndef WEFT_ABI_NET_V10_H_
#define WEFT_ABI_NET_V10_H_

#include "net_v9.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
#define NCCL_NET_MAX_DEVS_PER_NIC_V10 NCCL_NET_MAX_DEVS_PER_NIC_V9

typedef ncclNetDeviceHandle_v9_t ncclNetDeviceHandle_v10_t;
typedef ncclNetVDeviceProps_v9_t ncclNetVDeviceProps_v10_t;
typedef ncclNetProperties_v9_t ncclNetProperties_v10_t;

typedef struct {
  int trafficClass; /* Or NCCL_NET_TRAFFIC_CLASS_UNDEF. */
} ncclNetCommConfig_v10_t;

typedef struct {
  const char* name;
  ncclResult_t (*init)(ncclDebugLogger_t logger, ncclProfilerCallback_t profiler);
  ncclResult_t (*devices)(int* count);
  ncclResult_t (*getProperties)(int device, ncclNetProperties_v10_t* properties);
  ncclResult_t (*listen)(int device, void* handle, void** listenComm);
  ncclResult_t (*connect)(int device, ncclNetCommConfig_v10_t* config, void* handle, void** sendComm,
                          ncclNetDeviceHandle_v10_t** sendDeviceComm);
  ncclResult_t (*accept)(void* listenComm, void** recvComm, ncclNetDeviceHandle_v10_t** recvDeviceComm);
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
  ncclResult_t (*makeVDevice)(int* device, ncclNetVDeviceProps_v10_t* parts);
} ncclNet_v10_t;
/* NOLINTEND(modernize-*) */

#endif
