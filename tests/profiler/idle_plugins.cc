// A tuner and a profiler that are told everything and do nothing, for overhead_bench.
#include <weft/abi/profiler.h>
#include <weft/abi/tuner.h>

namespace {

template <typename... Arguments>
ncclResult_t ignore(Arguments... /*arguments*/) {
  return ncclSuccess;
}

template <typename... Rest>
ncclResult_t want_everything(void** context, uint64_t /*id*/, int* mask, Rest... /*rest*/) {
  *context = mask;
  *mask = ~0;
  return ncclSuccess;
}

ncclResult_t accept_event(void* context, void** event, ncclProfilerEventDescr_v7_t* /*descriptor*/) {
  *event = context;
  return ncclSuccess;
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] ncclTuner_v7_t ncclTunerPlugin_v7{"idle", ignore, ignore, ignore, ignore};
[[gnu::visibility("default")]] ncclProfiler_v7_t ncclProfiler_v7{"idle", want_everything, accept_event,
                                                                 ignore, ignore,          ignore};
}
