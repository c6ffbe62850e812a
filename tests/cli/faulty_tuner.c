/* A tuner that keeps every rule but the one that FAULT names. */
#include <math.h>
#include <unistd.h>
#include <weft/abi/tuner.h>

#include "fault.h"

/* NOLINTBEGIN(misc-unused-parameters): the ABI sets them. */

static ncclResult_t init(void** context, uint64_t id, size_t ranks, size_t machines, ncclDebugLogger_t log,
                         ncclNvlDomainInfo_v6_t* domains, ncclTunerConstants_v6_t* constants) {
  if (has_fault("refuses-large-jobs") && ranks > 8) return ncclInvalidUsage;
  if (has_fault("spoils-a-constant")) constants->perChMaxTreeBws[1][1] = -INFINITY;
  *context = malloc(1000);
  return ncclSuccess;
}

static ncclResult_t get_coll_info(void* context, ncclFunc_t function, size_t bytes, int pipelined,
                                  float** table, int algorithms, int protocols, int registered,
                                  int* channels) {
  float* cells = (float*)table;
  if (has_fault("crashes") && bytes > UINT32_MAX) crash();
  if (has_fault("overruns")) cells[algorithms * protocols] = 0;
  if (has_fault("revives")) cells[NCCL_ALGO_NVLS * protocols + NCCL_PROTO_SIMPLE] = 0;
  if (has_fault("is-greedy")) *channels = 65;
  for (int i = 0; has_fault("forbids-all") && function == ncclFuncReduce && i < algorithms * protocols; ++i) {
    cells[i] = NCCL_ALGO_PROTO_IGNORE;
  }
  return ncclSuccess;
}

static ncclResult_t get_chunk_size(void* context, ncclFunc_t function, size_t bytes, int algorithm,
                                   int protocol, int channels, size_t* chunk) {
  if (has_fault("empties-chunks")) *chunk = 0;
  if (has_fault("disagrees") && bytes == 1024) *chunk = getpid();
  return ncclSuccess;
}

static ncclResult_t finalize(void* context) {
  static size_t size = 500;
  if (has_fault("frees-new-sizes")) {
    void* volatile block = malloc(size += 16);
    free(block);
  }
  if (!has_fault("leaks")) free(context);
  return ncclSuccess;
}

const ncclTuner_v6_t ncclTunerPlugin_v6 = {"Faulty", init, get_coll_info, finalize, get_chunk_size};
/* NOLINTEND(misc-unused-parameters) */
