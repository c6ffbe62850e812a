/* Version 2 of the tuner plugin ABI, exported as ncclTunerPlugin_v2. */
#ifndef WEFT_ABI_TUNER_V2_H_
#define WEFT_ABI_TUNER_V2_H_

#include "tuner_common.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
typedef struct {
  const char* name;
  ncclResult_t (*init)(size_t nRanks, size_t nNodes, ncclDebugLogger_t logFunction, void** context);

  /* Sets both the algorithm and the protocol, or neither. */
  ncclResult_t (*getCollInfo)(void* context, ncclFunc_t collType, size_t nBytes, int collNetSupport,
                              int nvlsSupport, int numPipeOps, int* algorithm, int* protocol, int* nChannels);
  ncclResult_t (*destroy)(void* context);
} ncclTuner_v2_t;
/* NOLINTEND(modernize-*) */

#endif
