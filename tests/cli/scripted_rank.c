/* scripted_rank [RANKS:]STEP[=ARGUMENT]...: a rank that takes the steps which are for it, and then stays.
   RANKS is a list of digits. It writes its pid to pid.RANK at `mark`, and its first error to error.RANK. */
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, ranks, made;
static ncclComm_t comms[8], comm;
static void* buffer;

static FILE* create(const char* stem) {
  char name[32];
  snprintf(name, sizeof name, "%s.%d", stem, rank);
  return fopen(name, "w");
}

static void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  FILE* file = create("error");
  fprintf(file, "%d %s\n", result, ncclGetLastError(NULL));
  fclose(file);
  for (;;) pause();
}

static void take(const char* step, char* argument) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.commName = argument;
  const int number = atoi(argument);
  if (strcmp(step, "init") == 0) {
    ncclUniqueId id;
    check(ncclGetUniqueId(&id));
    check(ncclCommInitRankConfig(&comms[made], ranks, id, rank, &config));
    comm = comms[made++];
  } else if (strcmp(step, "split") == 0) { /* Its name holds the digits of its ranks. */
    const int color = strchr(argument, '0' + rank) ? 0 : NCCL_SPLIT_NOCOLOR;
    check(ncclCommSplit(comms[0], color, 0, &comms[made++], &config));
  } else if (strcmp(step, "use") == 0) {
    comm = comms[number];
  } else if (strcmp(step, "destroy") == 0) {
    check(ncclCommDestroy(comms[number]));
    if (comm == comms[number]) comm = NULL;
  } else if (strcmp(step, "sum") == 0 || strcmp(step, "max") == 0) {
    check(ncclAllReduce(buffer, buffer, number, ncclInt32, *step == 's' ? ncclSum : ncclMax, comm, NULL));
  } else if (strcmp(step, "recv") == 0) {
    check(ncclRecv(buffer, 5, ncclInt8, number, comm, NULL));
  } else if (strcmp(step, "repeat") == 0) { /* Sums of this count, until the file `enough` exists. */
    for (; access("enough", F_OK) != 0; usleep(5000))
      check(ncclAllReduce(buffer, buffer, number, ncclInt32, ncclSum, comm, NULL));
  } else if (strcmp(step, "await") == 0) {
    while (access("enough", F_OK) != 0) usleep(5000);
  } else if (strcmp(step, "mark") == 0) {
    FILE* file = create(*argument ? argument : "pid");
    fprintf(file, "%d\n", getpid());
    fclose(file);
  } else {
    abort();
  }
}

int main(int argc, char** argv) {
  rank = atoi(getenv("RANK"));
  ranks = atoi(getenv("WORLD_SIZE"));
  check(ncclMemAlloc(&buffer, 4096));
  for (int i = 1; i < argc; ++i) {
    char* argument = argv[i];
    char* step = strsep(&argument, "=");
    const char* chosen = strchr(step, ':') ? strsep(&step, ":") : NULL;
    if (!chosen || strchr(chosen, '0' + rank)) take(step, argument ? argument : "");
  }
  for (ncclResult_t state = ncclSuccess;; usleep(20000)) {
    if (comm) check(ncclCommGetAsyncError(comm, &state));
    check(state);
  }
}
