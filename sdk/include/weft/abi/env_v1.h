/* Version 1 of the env plugin ABI. A plugin exports one ncclEnv_v1_t under the name ncclEnvPlugin_v1. */
#ifndef WEFT_ABI_ENV_V1_H_
#define WEFT_ABI_ENV_V1_H_

#include "env_common.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
typedef struct {
  const char* name;
  /* Called once, with the host's release. A failure fails the API call that loaded the plugin. */
  ncclResult_t (*init)(uint8_t ncclMajor, uint8_t ncclMinor, uint8_t ncclPatch, const char* suffix);
  /* Called as the process exits. */
  ncclResult_t (*finalize)(void);
  /* Takes the place of getenv: null means unset, whatever the environment holds. Any thread may call it.
   * The result lasts until the same name is asked for again, or until finalize. */
  const char* (*getEnv)(const char* name);
} ncclEnv_v1_t;
/* NOLINTEND(modernize-*) */

#endif
