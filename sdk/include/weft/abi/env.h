/* Every version of the env plugin ABI. */
#ifndef WEFT_ABI_ENV_H_
#define WEFT_ABI_ENV_H_

#include "env_v1.h"
#include "env_v2.h"

#endif
