/* A tuner that exports the one ABI version VERSION. A test may write to its table before it is loaded. */
#include "fake_tuner.h"

#define PASTE(a, b, c) a##b##c
#define VERSIONED(a, b, c) PASTE(a, b, c)
#if VERSION <= 7
#define TYPE(name) VERSIONED(name##_v, VERSION, _t)
#else
#define TYPE(name) name##_v7_t
#endif

#if VERSION <= 4
static ncclResult_t init(size_t ranks, size_t machines, ncclDebugLogger_t log, void** context) {
  return fake_init((FakeInit){context, ranks, machines, log});
}
#else
static ncclResult_t init(void** context, uint64_t id, size_t ranks, size_t machines, ncclDebugLogger_t log,
                         TYPE(ncclNvlDomainInfo) * domains, TYPE(ncclTunerConstants) * constants) {
  return fake_init((FakeInit){context, ranks, machines, log, id, domains, constants});
}
#endif

#if VERSION == 2
static ncclResult_t adjust(void* context, ncclFunc_t function, size_t bytes, int has_collnet, int has_nvls,
                           int pipelined, int* algorithm, int* protocol, int* channels) {
  return fake_adjust((FakeQuestion){context, function, bytes, pipelined, channels, .has_collnet = has_collnet,
                                    has_nvls, algorithm, protocol});
}
#elif VERSION == 3
static ncclResult_t adjust(void* context, ncclFunc_t function, size_t bytes, int pipelined, float** costs,
                           int algorithms, int protocols, int* channels) {
  return fake_adjust(
      (FakeQuestion){context, function, bytes, pipelined, channels, (void*)costs, algorithms, protocols});
}
#else
static ncclResult_t adjust(void* context, ncclFunc_t function, size_t bytes, int pipelined, float** costs,
                           int algorithms, int protocols, int registered, int* channels) {
  return fake_adjust((FakeQuestion){context, function, bytes, pipelined, channels, (void*)costs, algorithms,
                                    protocols, registered});
}
#endif

#if VERSION >= 6
static ncclResult_t resize(void* context, ncclFunc_t function, size_t bytes, int algorithm, int protocol,
                           int channels, size_t* chunk_bytes) {
  (void)context, (void)function;
  return fake_resize((FakeChoice){bytes, algorithm, protocol, channels, chunk_bytes});
}
#endif

__attribute__((visibility("default"))) TYPE(ncclTuner)
    VERSIONED(ncclTunerPlugin_v, VERSION, ) = {"Fake", init, adjust, fake_finalize,
#if VERSION >= 6
                                               resize
#endif
};
