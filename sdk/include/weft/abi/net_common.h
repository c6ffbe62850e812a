/* What all versions of the net plugin ABI share. */
#ifndef WEFT_ABI_NET_COMMON_H_
#define WEFT_ABI_NET_COMMON_H_

/* NOLINTBEGIN(modernize-*): this header is also C. */
#include <stddef.h>
#include <stdint.h>

#include "common.h"

#define NCCL_NET_HANDLE_MAXSIZE 128
#define NCCL_NET_MAX_REQUESTS 32             /* Open at once on one connection. */
#define NCCL_MAX_NET_SIZE_BYTES (1ULL << 40) /* The most that a device may give as maxP2pBytes. */

/* Preset in irecv's request by a host that will see the data arrive by itself. */
#define NCCL_NET_OPTIONAL_RECV_COMPLETION 0x1

/* Kinds of memory. */
#define NCCL_PTR_HOST 0x1
#define NCCL_PTR_CUDA 0x2 /* HIP memory too. */
#define NCCL_PTR_DMABUF 0x4

#define NCCL_NET_TRAFFIC_CLASS_UNDEF (-1)
#define NCCL_NET_ATTR_UNDEF (-1)
#define NCCL_NET_ID_UNDEF (-1)
#define NCCL_NET_DEVICE_INVALID_VERSION 0

/* Who drives transfers: the host's threads, or GPU code that the host library must contain. */
typedef enum { NCCL_NET_DEVICE_HOST = 0, NCCL_NET_DEVICE_UNPACK = 1 } ncclNetDeviceType;

enum {
  ncclProfilerNetEventStart = 0,
  ncclProfilerNetEventStop = 1,
  ncclProfilerNetEventUpdate = 2,
  ncclProfilerNetEventUpdateAndStop = 3
};

/* Lets a plugin report its own events. `type` is one of the above, and `parent` is a profiler handle that
   isend or irecv was given. */
typedef ncclResult_t (*ncclProfilerCallback_t)(void** event, int type, void* parent, int64_t pluginId,
                                               void* data);
/* NOLINTEND(modernize-*) */

#endif
