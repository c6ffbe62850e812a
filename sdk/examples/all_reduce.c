/* Sums an array over the ranks of a job. Run it as: weft run -n 4 all_reduce */
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>

static void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  fprintf(stderr, "%s: %s\n", ncclGetErrorString(result), ncclGetLastError(NULL));
  exit(EXIT_FAILURE);
}

int main(void) {
  const char* rank_text = getenv("RANK");
  const char* ranks_text = getenv("WORLD_SIZE");
  const int rank = rank_text ? atoi(rank_text) : 0;
  const int ranks = ranks_text ? atoi(ranks_text) : 1;

  ncclUniqueId id; /* The same on every rank, because weft run sets NCCL_COMM_ID. */
  ncclComm_t comm;
  check(ncclGetUniqueId(&id));
  check(ncclCommInitRank(&comm, ranks, id, rank));

  int values[] = {1, rank}; /* With a null stream, the sums are in place on return. */
  check(ncclAllReduce(values, values, 2, ncclInt, ncclSum, comm, NULL));
  check(ncclCommDestroy(comm));

  printf("rank %d: %d ranks, whose numbers add up to %d\n", rank, values[0], values[1]);
  return values[0] == ranks && values[1] == ranks * (ranks - 1) / 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
