/* Preloaded in front of the library, it spoils one element of each int32 all-reduce on rank 1. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for RTLD_NEXT. */
#include <dlfcn.h>
#include <nccl.h>

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, void* stream) {
  __typeof__(&ncclAllReduce) real = dlsym(RTLD_NEXT, "ncclAllReduce");
  const ncclResult_t result = real(sendbuff, recvbuff, count, datatype, op, comm, stream);
  int rank = 0;
  ncclCommUserRank(comm, &rank);
  if (rank == 1 && datatype == ncclInt32) ((int32_t*)recvbuff)[count - 1] ^= 1;
  return result;
}
