/* What all versions of the tuner plugin ABI share. */
#ifndef WEFT_ABI_TUNER_COMMON_H_
#define WEFT_ABI_TUNER_COMMON_H_

#include "common.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
#include <stddef.h>
#include <stdint.h>

/* The collectives that a tuner is asked about. */
typedef enum {
  ncclFuncBroadcast = 0,
  ncclFuncReduce = 1,
  ncclFuncAllGather = 2,
  ncclFuncReduceScatter = 3,
  ncclFuncAllReduce = 4
} ncclFunc_t;
#define NCCL_NUM_FUNCTIONS 5

/* The rows of a cost table. */
#define NCCL_ALGO_UNDEF (-1)
#define NCCL_ALGO_TREE 0
#define NCCL_ALGO_RING 1
#define NCCL_ALGO_COLLNET_DIRECT 2
#define NCCL_ALGO_COLLNET_CHAIN 3
#define NCCL_ALGO_NVLS 4
#define NCCL_ALGO_NVLS_TREE 5
#define NCCL_ALGO_PAT 6
#define NCCL_NUM_ALGORITHMS 7

/* Its columns. */
#define NCCL_PROTO_UNDEF (-1)
#define NCCL_PROTO_LL 0
#define NCCL_PROTO_LL128 1
#define NCCL_PROTO_SIMPLE 2
#define NCCL_NUM_PROTOCOLS 3

/* A cell that cannot run. */
#define NCCL_ALGO_PROTO_IGNORE (-1.0)

/* Indices into the constants of version 5 and later: a kind of link, a GPU generation, a job's size. */
#define NCCL_HW_NVLINK 0
#define NCCL_HW_PCI 1
#define NCCL_HW_NET 2
#define NCCL_NUM_HW_LINKS 3

#define NCCL_VOLTA_COMPCAP_IDX 0
#define NCCL_AMPERE_COMPCAP_IDX 1
#define NCCL_HOPPER_COMPCAP_IDX 2
#define NCCL_BLACKWELL_COMPCAP_IDX 3

#define NCCL_TUNING_SCALE_1NODE 0
#define NCCL_TUNING_SCALE_2NODES 1
#define NCCL_TUNING_SCALE_4NODES 2 /* Three or more. */
#define NCCL_NUM_TUNING_SCALES 3
/* NOLINTEND(modernize-*) */

#endif
