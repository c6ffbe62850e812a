/* late_rank LATE STEPS NAME [FAULT]: the traffic of a training job, in which rank LATE comes 5 ms late to
   each step. NAME is that of the communicators of two. After the last step, that rank is killed if FAULT is
   `dies`, and asks for another operator than the rest if it is `differs`. */
#include <fcntl.h>
#include <nccl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kLargest = 1 << 18, kDelayInMicroseconds = 5000 };

static void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  fprintf(stderr, "%s\n", ncclGetLastError(NULL));
  exit(EXIT_FAILURE);
}

static ncclComm_t split(ncclComm_t parent, int color, const char* name) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.commName = name;
  ncclComm_t child;
  check(ncclCommSplit(parent, color, 0, &child, &config));
  return child;
}

/* Through files, since a fault could overtake the end of any call. */
static void meet(int rank, int ranks) {
  char file[32];
  snprintf(file, sizeof file, "done.%d", rank);
  close(creat(file, 0600));
  for (int other = 0; other < ranks; ++other) {
    snprintf(file, sizeof file, "done.%d", other);
    while (access(file, F_OK) != 0) usleep(1000);
  }
}

int main(int argc, char** argv) {
  static float input[kLargest], output[kLargest];
  if (argc < 4) return EXIT_FAILURE;
  const int rank = atoi(getenv("RANK"));
  const int ranks = atoi(getenv("WORLD_SIZE"));
  const int is_late = rank == atoi(argv[1]);

  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.commName = "world";
  ncclUniqueId id;
  ncclComm_t world;
  check(ncclGetUniqueId(&id));
  check(ncclCommInitRankConfig(&world, ranks, id, rank, &config));
  ncclComm_t pair = split(world, rank / 2, argv[3]);

  for (int step = 0; step < atoi(argv[2]); ++step) {
    const size_t count = kLargest >> 2 * (step % 5);
    if (is_late) usleep(kDelayInMicroseconds);
    check(ncclAllGather(input, output, count / 2, ncclFloat, pair, NULL));
    check(ncclAllReduce(input, output, count, ncclFloat, ncclSum, world, NULL));
  }
  if (argc > 4) {
    meet(rank, ranks);
    if (is_late && strcmp(argv[4], "dies") == 0) raise(SIGKILL);
    check(ncclAllReduce(input, output, 1, ncclFloat, is_late ? ncclMax : ncclSum, world, NULL));
  }
  check(ncclCommDestroy(pair));
  check(ncclCommDestroy(world));
}
