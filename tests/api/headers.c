/* Compiled as C and as C++, after each public header. It uses the macros, which only a use can check. */
#include <nccl.h>

int use_the_macros(void) {
  const ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  const ncclCollConfig_t call = NCCL_COLLCONFIG_INITIALIZER;
  ncclSimInfo_t simulation = NCCL_SIM_INFO_INITIALIZER;
  ncclComm_t comm = NCCL_COMM_NULL;
  return pncclCommDestroy(comm) == ncclGroupSimulateEnd(&simulation) && call.version == config.version &&
         config.version == NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH);
}
