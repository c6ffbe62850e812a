/* Version 6 of the tuner plugin ABI, exported as ncclTunerPlugin_v6. It adds getChunkSize. */
#ifndef WEFT_ABI_TUNER_V6_H_
#define WEFT_ABI_TUNER_V6_H_

#include "tuner_v5.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
typedef ncclNvlDomainInfo_v5_t ncclNvlDomainInfo_v6_t;
typedef ncclTunerConstants_v5_t ncclTunerConstants_v6_t;

typedef struct {
  const char* name;
  ncclResult_t (*init)(void** context, uint64_t commId, size_t nRanks, size_t nNodes,
                       ncclDebugLogger_t logFunction, ncclNvlDomainInfo_v6_t* nvlDomainInfo,
                       ncclTunerConstants_v6_t* constants);
  ncclResult_t (*getCollInfo)(void* context, ncclFunc_t collType, size_t nBytes, int numPipeOps,
                              float** collCostTable, int numAlgo, int numProto, int regBuff, int* nChannels);
  ncclResult_t (*finalize)(void* context);

  /* May be null. It follows the choice of a cell, and can edit the host's chunk size, in bytes. */
  ncclResult_t (*getChunkSize)(void* context, ncclFunc_t collType, size_t nBytes, int algo, int proto,
                               int nChannels, size_t* chunkSize);
} ncclTuner_v6_t;
/* NOLINTEND(modernize-*) */

#endif
