/* Version 3 of the tuner plugin ABI, exported as ncclTunerPlugin_v3. It brings the cost table. */
#ifndef WEFT_ABI_TUNER_V3_H_
#define WEFT_ABI_TUNER_V3_H_

#include "tuner_common.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
typedef struct {
  const char* name;
  ncclResult_t (*init)(size_t nRanks, size_t nNodes, ncclDebugLogger_t logFunction, void** context);

  /* Despite its type, the table is one flat float[numAlgo][numProto] of microseconds. The lowest cell wins.
   */
  ncclResult_t (*getCollInfo)(void* context, ncclFunc_t collType, size_t nBytes, int numPipeOps,
                              float** collCostTable, int numAlgo, int numProto, int* nChannels);
  ncclResult_t (*destroy)(void* context);
} ncclTuner_v3_t;
/* NOLINTEND(modernize-*) */

#endif
