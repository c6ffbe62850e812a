/* The fake plugins pass their arguments on to the test program, which defines these functions. */
#pragma once

#include <weft/abi/tuner.h>

/* NOLINTBEGIN(modernize-*): this header is also C. */
#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* What a version lacks is zero. */
typedef struct {
  void** context;
  size_t ranks, machines;
  ncclDebugLogger_t log;
  uint64_t id;
  ncclNvlDomainInfo_v5_t* domains;
  void* constants;
} FakeInit;

typedef struct {
  void* context;
  ncclFunc_t function;
  size_t bytes;
  int pipelined;
  int* channels;
  float (*costs)[NCCL_NUM_PROTOCOLS]; /* These four from v3 or v4. */
  int algorithms, protocols, registered;
  int has_collnet, has_nvls; /* These four in v2. */
  int *algorithm, *protocol;
} FakeQuestion;

typedef struct {
  size_t bytes;
  int algorithm, protocol, channels;
  size_t* chunk_bytes;
} FakeChoice;

ncclResult_t fake_init(FakeInit init);
ncclResult_t fake_adjust(FakeQuestion question);
ncclResult_t fake_resize(FakeChoice choice);
ncclResult_t fake_finalize(void* context);

void fake_net_sends(void* connection, size_t bytes);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */
