/* Version 8 of the net plugin ABI (NCCL 2.20). It adds regIsGlobal, and regMr takes a size_t. */
#ifndef WEFT_ABI_NET_V8_H_
#define WEFT_ABI_NET_V8_H_

#include "net_v7.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
typedef ncclNetDeviceHandle_v7_t ncclNetDeviceHandle_v8_t;

typedef struct {
  char* name;
  char* pciPath;
  uint64_t guid;
  int ptrSupport;
  int regIsGlobal;
  int speed;
  int port;
  float latency;
  int maxComms;
  int maxRecvs;
  ncclNetDeviceType netDeviceType;
  int netDeviceVersion;
} ncclNetProperties_v8_t;

typedef struct {
  const char* name;
  ncclResult_t (*init)(ncclDebugLogger_t logger);
  ncclResult_t (*devices)(int* count);
  ncclResult_t (*getProperties)(int device, ncclNetProperties_v8_t* properties);
  ncclResult_t (*listen)(int device, void* handle, void** listenComm);
  ncclResult_t (*connect)(int device, void* handle, void** sendComm,
                          ncclNetDeviceHandle_v8_t** sendDeviceComm);
  ncclResult_t (*accept)(void* listenComm, void** recvComm, ncclNetDeviceHandle_v8_t** recvDeviceComm);
  ncclResult_t (*regMr)(void* comm, void* data, size_t size, int type, void** memory);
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
} ncclNet_v8_t;
/* NOLINTEND(modernize-*) */

#endif
