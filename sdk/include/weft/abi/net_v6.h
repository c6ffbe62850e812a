/* Version 6 of the net plugin ABI (NCCL 2.13), the oldest that Weft loads. init runs once in a process, and
   sizes are int. net_v12.h explains the fields and the calls. */
#ifndef WEFT_ABI_NET_V6_H_
#define WEFT_ABI_NET_V6_H_

#include "net_common.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
#define NCCL_NET_MAX_REQUESTS_V6 8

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
} ncclNetProperties_v6_t;

typedef struct {
  const char* name;
  ncclResult_t (*init)(ncclDebugLogger_t logger);
  ncclResult_t (*devices)(int* count);
  ncclResult_t (*getProperties)(int device, ncclNetProperties_v6_t* properties);
  ncclResult_t (*listen)(int device, void* handle, void** listenComm);
  ncclResult_t (*connect)(int device, void* handle, void** sendComm);
  ncclResult_t (*accept)(void* listenComm, void** recvComm);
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
} ncclNet_v6_t;
/* NOLINTEND(modernize-*) */

#endif
