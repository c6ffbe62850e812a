/* Version 4 of the tuner plugin ABI, exported as ncclTunerPlugin_v4. It adds regBuff. */
#ifndef WEFT_ABI_TUNER_V4_H_
#define WEFT_ABI_TUNER_V4_H_

#include "tuner_common.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
typedef struct {
  const char* name;
  ncclResult_t (*init)(size_t nRanks, size_t nNodes, ncclDebugLogger_t logFunction, void** context);
  ncclResult_t (*getCollInfo)(void* context, ncclFunc_t collType, size_t nBytes, int numPipeOps,
                              float** collCostTable, int numAlgo, int numProto, int regBuff, int* nChannels);
  ncclResult_t (*destroy)(void* context);
} ncclTuner_v4_t;
/* NOLINTEND(modernize-*) */

#endif
