/* A job that loses a rank, shrinks, takes a new process in and goes on. Run it with no arguments.
 * main plays the scheduler: it starts the processes, and another when one has died. */
#include <nccl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft.h>

enum { RANKS = 4, DOOMED = 0 };

/* Pipes stand in for the scheduler's key-value store. */
static int first_id[2], grow_id[2];

static void require(int condition, const char* problem) {
  if (condition) return;
  fprintf(stderr, "%s\n", problem);
  exit(EXIT_FAILURE);
}

static void check(ncclResult_t result) { require(result == ncclSuccess, ncclGetLastError(NULL)); }

static void post(const int* box, const void* data, ssize_t bytes, int readers) {
  while (readers-- > 0) require(write(box[1], data, bytes) == bytes, "cannot write to a pipe");
}

static void collect(const int* box, void* data, ssize_t bytes) {
  require(read(box[0], data, bytes) == bytes, "cannot read from a pipe");
}

/* One step of the job's work: the ranks count themselves. */
static ncclResult_t step(ncclComm_t comm, int ranks) {
  int count = 1;
  const ncclResult_t result = ncclAllReduce(&count, &count, 1, ncclInt, ncclSum, comm, NULL);
  require(result != ncclSuccess || count == ranks, "the sum is wrong");
  return result;
}

static void go_on(ncclComm_t comm) {
  int rank;
  check(ncclCommUserRank(comm, &rank));
  check(step(comm, RANKS));
  printf("rank %d goes on among %d ranks\n", rank, RANKS);
  check(ncclCommDestroy(comm));
}

static void be_founder(int rank) {
  ncclUniqueId id;
  ncclComm_t comm;
  if (rank == 0) {
    check(ncclGetUniqueId(&id));
    post(first_id, &id, sizeof id, RANKS - 1);
  } else {
    collect(first_id, &id, sizeof id);
  }
  check(ncclCommInitRank(&comm, RANKS, id, rank));

  ncclResult_t result;
  while ((result = step(comm, RANKS)) == ncclSuccess) {
    if (rank == DOOMED) raise(SIGKILL);
  }
  require(result == ncclRemoteError, ncclGetLastError(NULL));
  printf("rank %d was told: %s\n", rank, ncclGetLastError(NULL));

  int lost[RANKS], lost_count;
  ncclComm_t smaller;
  check(weftCommGetLostRanks(comm, lost, RANKS, &lost_count));
  check(ncclCommShrink(comm, lost, lost_count, &smaller, NULL, NCCL_SHRINK_ABORT));
  check(ncclCommAbort(comm));
  check(step(smaller, RANKS - 1));

  /* Only the newcomer needs the id; the members hear of it through their communicator. */
  check(ncclCommUserRank(smaller, &rank));
  if (rank == 0) {
    check(ncclCommGetUniqueId(smaller, &id));
    post(grow_id, &id, sizeof id, 1);
  }
  check(ncclCommGrow(smaller, RANKS, rank == 0 ? &id : NULL, -1, &comm, NULL));
  check(ncclCommDestroy(smaller));
  go_on(comm);
}

static void be_newcomer(int rank) {
  ncclUniqueId id;
  ncclComm_t comm;
  collect(grow_id, &id, sizeof id);
  check(ncclCommGrow(NULL, RANKS, &id, rank, &comm, NULL));
  go_on(comm);
}

static void start(void (*role)(int), int rank) {
  const pid_t pid = fork();
  require(pid >= 0, "cannot start a process");
  if (pid > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  role(rank);
  exit(EXIT_SUCCESS);
}

int main(void) {
  require(pipe(first_id) == 0 && pipe(grow_id) == 0, "cannot make a pipe");
  for (int rank = 0; rank < RANKS; ++rank) start(be_founder, rank);

  int status;
  require(wait(&status) > 0 && WIFSIGNALED(status), "a rank has failed");
  start(be_newcomer, RANKS - 1);

  while (wait(&status) > 0) require(status == 0, "a rank has failed");
  return EXIT_SUCCESS;
}
