/* Preloaded into `weft tune`. The calls are real, but the command's clock shows what they are deemed to cost:
 * 500 us, or 250 us for an AllReduce of 256 to 1,024 elements by Tree/LL. The library keeps the real clock.
 */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for RTLD_NEXT. */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/auxv.h>
#include <time.h>
#include <weft.h>

static int64_t nanoseconds;

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, void* stream) {
  weftSchedule_t schedule = WEFT_SCHEDULE_INITIALIZER;
  const int is_quick = count >= 256 && count <= 1024 &&
                       weftCommGetSchedule(comm, "AllReduce", count, datatype, &schedule) == ncclSuccess &&
                       strcmp(schedule.algorithm, "Tree") == 0 && strcmp(schedule.protocol, "LL") == 0;
  nanoseconds += is_quick ? 250000 : 500000;
  __typeof__(ncclAllReduce)* real = dlsym(RTLD_NEXT, "ncclAllReduce");
  return real(sendbuff, recvbuff, count, datatype, op, comm, stream);
}

static void* file_of(const void* address) {
  Dl_info info;
  return dladdr(address, &info) != 0 ? info.dli_fbase : NULL;
}

int64_t steady_clock_now(void) __asm__("_ZNSt6chrono3_V212steady_clock3nowEv");
int64_t steady_clock_now(void) {
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  if (file_of(__builtin_return_address(0)) == file_of((void*)getauxval(AT_ENTRY))) return nanoseconds;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
