/* Compiled as C and as C++, after each public header. It uses the macros, which only a use can check. */
#include <nccl.h>

int use_the_macros(void) {
  const ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  ncclComm_t comm = NCCL_COMM_NULL;
  return ncclCommDestroy(comm) == ncclSuccess &&
         config.version == NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH);
}
