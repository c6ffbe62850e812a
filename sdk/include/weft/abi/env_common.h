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
  /* Where the value that getEnv last gave for the name came from, such as "/etc/nccl.conf:3". Null if there
   * is nothing to tell, as for a value from the environment. getEnv's rules for threads and results apply. */
  const char* (*getOrigin)(const char* name);
  /* The names that the plugin itself sets, from index 0 until null, so that misspelt ones can be reported. */
  const char* (*getName)(size_t index);
} weftEnvExtension_t;
/* NOLINTEND(modernize-*) */

#endif
