/* Version 7 of the net plugin ABI (NCCL 2.19). It adds what a plugin needs to be driven by a GPU kernel. */
#ifndef WEFT_ABI_NET_V7_H_
#define WEFT_ABI_NET_V7_H_

#include "net_common.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
typedef struct {
  char* name;
  char* pciPath;
  uint64_t guid;
  int ptrSupport;
  int speed;
  int port;
  float latency;
  int maxComms;
  int maxRecvs;
  ncclNetDeviceType netDeviceType;
  int netDeviceVersion;
} ncclNetProperties_v7_t;

/* State for plugins that a GPU kernel drives. Host-driven plugins leave it alone. */
typedef struct {
  ncclNetDeviceType netDeviceType;
  int netDeviceVersion;
  void* handle;
  size_t size;
  int needsProxyProgress;
} ncclNetDeviceHandle_v7_t;

typedef struct {
  const char* name;
  ncclResult_t (*init)(ncclDebugLogger_t logger);
  ncclResult_t (*devices)(int* count);
  ncclResult_t (*getProperties)(int device, ncclNetProperties_v7_t* properties);
  ncclResult_t (*listen)(int device, void* handle, void** listenComm);
  ncclResult_t (*connect)(int device, void* handle, void** sendComm,
                          ncclNetDeviceHandle_v7_t** sendDeviceComm);
  ncclResult_t (*accept)(void* listenComm, void** recvComm, ncclNetDeviceHandle_v7_t** recvDeviceComm);
  ncclResult_t (*regMr)(void* comm, void* data, int size, int type, void** memory);
  ncclResult_t (*regMrDmaBuf)(void* comm, void* data, size_t size, int type, uint64_t offset, int fd,
                              void** memory);
  ncclResult_t (*deregMr)(void* comm, void* memory);
  ncclResult_t (*isend)(void* sendComm, void* data, int size, int tag, void* memory, void** request);
  ncclResult_t (*irecv)(void* recvComm, int count, void** data, int* sizes, int* tags, void** memories,
                        void** request);
  ncclResult_t (*iflush)(void* recvComm, int count, void** data, int* sizes, void** memories, void** request);
  ncclResult_t (*test)(void* request, int* done, int* sizes);
  ncclResult_t (*closeSend)(void* sendComm);
  ncclResult_t (*closeRecv)(void* recvComm);
  ncclResult_t (*closeListen)(void* listenComm);
  ncclResult_t (*getDeviceMr)(void* comm, void* memory, void** deviceMemory);
  ncclResult_t (*irecvConsumed)(void* recvComm, int count, void* request);
} ncclNet_v7_t;
/* NOLINTEND(modernize-*) */

#endif
