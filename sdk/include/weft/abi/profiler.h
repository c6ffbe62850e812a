/* Every version of the profiler plugin ABI that Weft loads. */
#ifndef WEFT_ABI_PROFILER_H_
#define WEFT_ABI_PROFILER_H_

#include "profiler_calls.h"
#include "profiler_v1.h"
#include "profiler_v2.h"
#include "profiler_v3.h"
#include "profiler_v4.h"
#include "profiler_v5.h"
#include "profiler_v6.h"
#include "profiler_v7.h"

#endif
