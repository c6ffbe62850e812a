/* Version 12 of the net plugin ABI. A plugin exports one ncclNet_v12_t under the name ncclNetPlugin_v12. */
#ifndef WEFT_ABI_NET_V12_H_
#define WEFT_ABI_NET_V12_H_

#include "net_v11.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
#define NCCL_NET_MAX_DEVS_PER_NIC_V12 8

/* The physical devices behind a device, which may be several merged into one. */
typedef struct {
  int ndevs;
  int devs[NCCL_NET_MAX_DEVS_PER_NIC_V12];
} ncclNetVDeviceProps_v12_t;

/* The strings belong to the plugin. */
typedef struct {
  char* name;
  char* pciPath;   /* The device's folder under /sys; may be null. */
  uint64_t guid;   /* Equal for ports of one adapter. */
  int ptrSupport;  /* A mask of NCCL_PTR_*. */
  int regIsGlobal; /* A registration is not tied to one connection. */
  int forceFlush;  /* Every receive into GPU memory needs iflush. */
  int speed;       /* Mbit/s. */
  int port;
  float latency; /* Microseconds; 0 if unknown. */
  int maxComms;
  int maxRecvs; /* Buffers that one irecv can group. */
  ncclNetDeviceType netDeviceType;
  int netDeviceVersion;
  ncclNetVDeviceProps_v12_t vProps;
  size_t maxP2pBytes;
  size_t maxCollBytes;
  int maxMultiRequestSize;
  int16_t railId; /* Or NCCL_NET_ID_UNDEF, as for planeId. */
  int16_t planeId;
} ncclNetProperties_v12_t;

typedef ncclNetCommConfig_v11_t ncclNetCommConfig_v12_t;
typedef ncclNetCommAttr_v11_t ncclNetCommAttr_v12_t;
typedef ncclNetAttr_v11_t ncclNetAttr_v12_t;
typedef ncclNetDeviceHandle_v11_t ncclNetDeviceHandle_v12_t;

/* A connection ("comm") carries messages one way, in order. Calls on one connection never overlap; other
   calls may. No call should block: success with a null connection or request means "call again". */
typedef struct {
  const char* name;

  /* Runs once for each communicator, and is paired with finalize if it succeeds. */
  ncclResult_t (*init)(void** context, uint64_t commId, ncclNetCommConfig_v12_t* config,
                       ncclDebugLogger_t logger, ncclProfilerCallback_t profiler);
  ncclResult_t (*devices)(int* count);
  ncclResult_t (*getProperties)(int device, ncclNetProperties_v12_t* properties);

  /* The receiver listens, and the host carries the handle's NCCL_NET_HANDLE_MAXSIZE bytes to the sender.
     connect may keep its progress in them, so each try must get the same copy. */
  ncclResult_t (*listen)(void* context, int device, void* handle, void** listenComm);
  ncclResult_t (*connect)(void* context, int device, void* handle, void** sendComm,
                          ncclNetDeviceHandle_v12_t** sendDeviceComm);
  ncclResult_t (*accept)(void* listenComm, void** recvComm, ncclNetDeviceHandle_v12_t** recvDeviceComm);

  /* Every buffer is registered with its connection first. regMrDmaBuf may be null. */
  ncclResult_t (*regMr)(void* comm, void* data, size_t size, int type, void** memory);
  ncclResult_t (*regMrDmaBuf)(void* comm, void* data, size_t size, int type, uint64_t offset, int fd,
                              void** memory);
  ncclResult_t (*deregMr)(void* comm, void* memory);

  /* A receive may be larger than its send, but not smaller. A tag picks a buffer within one irecv. */
  ncclResult_t (*isend)(void* sendComm, void* data, size_t size, int tag, void* memory, void* profilerHandle,
                        void** request);
  ncclResult_t (*irecv)(void* recvComm, int count, void** data, size_t* sizes, int* tags, void** memories,
                        void** profilerHandles, void** request);
  /* Makes received data visible to the GPU. Here a null request means "done". */
  ncclResult_t (*iflush)(void* recvComm, int count, void** data, int* sizes, void** memories, void** request);
  /* A request that is done is gone. `sizes` is null, or takes the bytes moved for each buffer. */
  ncclResult_t (*test)(void* request, int* done, int* sizes);

  ncclResult_t (*closeSend)(void* sendComm);
  ncclResult_t (*closeRecv)(void* recvComm);
  ncclResult_t (*closeListen)(void* listenComm);

  /* Of the rest, all but finalize may be null. */
  ncclResult_t (*getDeviceMr)(void* comm, void* memory, void** deviceMemory);
  ncclResult_t (*irecvConsumed)(void* recvComm, int count, void* request);
  ncclResult_t (*makeVDevice)(int* device, ncclNetVDeviceProps_v12_t* parts);
  ncclResult_t (*finalize)(void* context);
  ncclResult_t (*setNetAttr)(void* context, ncclNetAttr_v12_t* hints);
} ncclNet_v12_t;
/* NOLINTEND(modernize-*) */

#endif
