/* What a profiler in plain C has heard through Weft's extension. It exports this as `counted`. */
#pragma once

#include <weft/abi/profiler.h>

struct Counted {
  weftProfilerExtension_t* table;
  ncclResult_t result; /* Of each issue. */
  int issues;
  int ends;
  int notes; /* Their sum. A call's note is its function. */
};
