/* Version 2 of the env plugin ABI. A plugin exports one ncclEnv_v2_t under the name ncclEnvPlugin_v2. */
#ifndef WEFT_ABI_ENV_V2_H_
#define WEFT_ABI_ENV_V2_H_

#include "env_common.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
/* Version 1, with a logger for init. */
typedef struct {
  const char* name;
  ncclResult_t (*init)(uint8_t ncclMajor, uint8_t ncclMinor, uint8_t ncclPatch, const char* suffix,
                       ncclDebugLogger_t logFunction);
  ncclResult_t (*finalize)(void);
  const char* (*getEnv)(const char* name);
} ncclEnv_v2_t;
/* NOLINTEND(modernize-*) */

#endif
