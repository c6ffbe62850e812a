/* An env plugin that keeps every rule but the one that FAULT names. */
#include <stdio.h>
#include <weft/abi/env.h>

#include "fault.h"

/* NOLINTBEGIN(misc-unused-parameters): the ABI sets them. */

static ncclResult_t init(uint8_t major, uint8_t minor, uint8_t patch, const char* suffix) {
  return has_fault("refuses") ? ncclSystemError : ncclSuccess;
}

static ncclResult_t finalize(void) { return has_fault("fails-to-finalize") ? ncclSystemError : ncclSuccess; }

static const char* get_env(const char* name) {
  static char buffer[100];
  static int calls;
  const char* value = getenv(name);
  if (value == NULL) return has_fault("gives-empty-for-unset") ? "" : NULL;
  if (has_fault("leaks")) return strdup(value);
  if (has_fault("shares-a-buffer")) return snprintf(buffer, sizeof buffer, "%s", value) < 0 ? NULL : buffer;
  if (has_fault("wavers")) return snprintf(buffer, sizeof buffer, "%d", ++calls) < 0 ? NULL : buffer;
  return value;
}

const ncclEnv_v1_t ncclEnvPlugin_v1 = {"Faulty", init, finalize, get_env};
/* NOLINTEND(misc-unused-parameters) */
