/* An env plugin that the environment steers. It answers NAME with $FAKE_NAME, or else with $NAME. */
#include <stdio.h>
#include <stdlib.h>
#include <weft/abi/env.h>

#define EXPORT __attribute__((visibility("default")))

static void note(const char* event) {
  const char* path = getenv("JOURNAL");
  FILE* journal = path != NULL ? fopen(path, "a") : NULL;
  if (journal == NULL) return;
  fprintf(journal, "%s\n", event);
  fclose(journal);
}

ncclResult_t init_v1(uint8_t major, uint8_t minor, uint8_t patch, const char* suffix) {
  char event[64];
  snprintf(event, sizeof event, "init %d.%d.%d%s", major, minor, patch, suffix);
  note(event);
  return getenv("REFUSES") != NULL ? ncclSystemError : ncclSuccess;
}

ncclResult_t init_v2(uint8_t major, uint8_t minor, uint8_t patch, const char* suffix,
                     ncclDebugLogger_t logger) {
  if (getenv("REFUSES") != NULL)
    logger(NCCL_LOG_WARN, NCCL_ALL, __FILE__, __LINE__, "the %s is down", "store");
  return init_v1(major, minor, patch, suffix);
}

ncclResult_t finalize(void) {
  note("finalize");
  return ncclSuccess;
}

/* Every answer is in the same buffer, so the host must copy it. */
const char* get(const char* name) {
  static char buffer[256];
  snprintf(buffer, sizeof buffer, "FAKE_%s", name);
  const char* value = getenv(buffer);
  if (value == NULL && getenv("HIDES") == NULL) value = getenv(name);
  if (value == NULL) return NULL;
  snprintf(buffer, sizeof buffer, "%s", value);
  return buffer;
}

#if defined(FLAVOUR_v1)
EXPORT const ncclEnv_v1_t ncclEnvPlugin_v1 = {"one", init_v1, finalize, get};
#elif defined(FLAVOUR_v2)
EXPORT const ncclEnv_v2_t ncclEnvPlugin_v2 = {"two", init_v2, finalize, get};
#elif defined(FLAVOUR_v3)
EXPORT const ncclEnv_v2_t ncclEnvPlugin_v3 = {"three", init_v2, finalize, get};
#elif defined(FLAVOUR_hollow)
EXPORT const ncclEnv_v2_t ncclEnvPlugin_v2 = {"hollow", init_v2, finalize, NULL};
#elif defined(FLAVOUR_bare)
/* It has only what it must, and an extension whose size ends before getName. */
static const char* origin(const char* name) { return name; }
static const char* beyond_the_size(size_t index) { exit(100 + (int)index); }
EXPORT const ncclEnv_v2_t ncclEnvPlugin_v2 = {NULL, NULL, NULL, get};
EXPORT const weftEnvExtension_t weftEnvExtension = {offsetof(weftEnvExtension_t, getName), origin,
                                                    beyond_the_size};
#endif
