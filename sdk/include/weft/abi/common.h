/* What every plugin ABI shares: the logger that the host passes to a plugin. */
#ifndef WEFT_ABI_COMMON_H_
#define WEFT_ABI_COMMON_H_

#include "../../nccl.h"

/* NOLINTBEGIN(modernize-*): this header is also C. */
typedef enum {
  NCCL_LOG_NONE = 0,
  NCCL_LOG_VERSION = 1,
  NCCL_LOG_WARN = 2,
  NCCL_LOG_INFO = 3,
  NCCL_LOG_ABORT = 4,
  NCCL_LOG_TRACE = 5
} ncclDebugLogLevel;

typedef enum {
  NCCL_INIT = 0x1,
  NCCL_COLL = 0x2,
  NCCL_P2P = 0x4,
  NCCL_SHM = 0x8,
  NCCL_NET = 0x10,
  NCCL_GRAPH = 0x20,
  NCCL_TUNING = 0x40,
  NCCL_ENV = 0x80,
  NCCL_ALLOC = 0x100,
  NCCL_CALL = 0x200,
  NCCL_PROXY = 0x400,
  NCCL_NVLS = 0x800,
  NCCL_BOOTSTRAP = 0x1000,
  NCCL_REG = 0x2000,
  NCCL_PROFILE = 0x4000,
  NCCL_RAS = 0x8000,
  NCCL_DESTROY = 0x10000,
  NCCL_ALLOC_HOST = 0x20000,
  NCCL_ALL = ~0
} ncclDebugLogSubSys;

/* Takes a printf format. Any thread may call it. */
typedef void (*ncclDebugLogger_t)(ncclDebugLogLevel level, unsigned long subsystems, const char* file,
                                  int line, const char* format, ...);
/* NOLINTEND(modernize-*) */

#endif
