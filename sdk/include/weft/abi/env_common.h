/* What all versions of the env plugin ABI share. */
#ifndef WEFT_ABI_ENV_COMMON_H_
#define WEFT_ABI_ENV_COMMON_H_

/* NOLINTBEGIN(modernize-*): this header is also C. */
#include <stddef.h>
#include <stdint.h>

#include "common.h"

/* Weft's addition, which NCCL ignores. A plugin may export one under the name weftEnvExtension.
 * Members are only ever appended, and a host reads those that lie within `size`. Any of them may be null. */
typedef struct {
  size_t size; /* sizeof(weftEnvExtension_t) */
  /* Where getEnv's value for the name comes from, such as "/etc/nccl.conf:3". Null if the plugin passed on
   * what the environment held. The rules for getEnv's threads and results apply. */
  const char* (*getOrigin)(const char* name);
} weftEnvExtension_t;
/* NOLINTEND(modernize-*) */

#endif
