// One adapter for each version of the profiler ABI. Each states only how it differs from its neighbour.
#pragma once

#include "base/log.h"
#include "plugin/profiler.h"

namespace weft::plugin {

template <int kVersion>
struct ProfilerAbi;

template <>
struct ProfilerAbi<7> {
  using Functions = ncclProfiler_v7_t;
  using Descriptor = ncclProfilerEventDescr_v7_t;
  static constexpr int kLastEvent = ncclProfileKernelPhase;
  static constexpr EventState kLastState = ncclProfilerKernelPhaseStop;

  static const char* name_of(const ProfilerJob& job) { return job.name ? job.name->c_str() : nullptr; }

  static ncclResult_t init(const auto& plugin, void** context, int* mask, const ProfilerJob& job) {
    return plugin.init(context, job.communicator_id, mask, name_of(job), job.machines, job.ranks, job.rank,
                       log::from_plugin);
  }
};

template <>
struct ProfilerAbi<6> : ProfilerAbi<7> {
  using Functions = ncclProfiler_v6_t;
  using Descriptor = ncclProfilerEventDescr_v6_t;
  static constexpr int kLastEvent = ncclProfileCeBatch;
  static constexpr EventState kLastState = ncclProfilerCeBatchComplete;
};

template <>
struct ProfilerAbi<5> : ProfilerAbi<6> {
  using Functions = ncclProfiler_v5_t;
  using Descriptor = ncclProfilerEventDescr_v5_t;
  static constexpr int kLastEvent = ncclProfileKernelLaunch;
  static constexpr EventState kLastState = ncclProfilerGroupEndApiStart;
};

template <>
struct ProfilerAbi<4> : ProfilerAbi<5> {
  using Functions = ncclProfiler_v4_t;
  using Descriptor = ncclProfilerEventDescr_v4_t;
  static constexpr int kLastEvent = ncclProfileNetPlugin;
  static constexpr EventState kLastState = ncclProfilerKernelChStop;

  static ncclResult_t init(const Functions& plugin, void** context, int* mask, const ProfilerJob& job) {
    return plugin.init(context, mask, name_of(job), job.communicator_id, job.machines, job.ranks, job.rank,
                       log::from_plugin);
  }

  // Fills in what only this version's Coll and P2p have.
  static void complete(auto& /*call*/, const ProfilerJob& /*job*/) {}
};

template <>
struct ProfilerAbi<3> : ProfilerAbi<4> {
  using Functions = ncclProfiler_v3_t;
  using Descriptor = ncclProfilerEventDescr_v3_t;
  static constexpr EventState kLastState = ncclProfilerProxyCtrlAppendEnd;

  static ncclResult_t init(const auto& plugin, void** context, int* mask, const ProfilerJob& /*job*/) {
    return plugin.init(context, mask);
  }

  static void complete(auto& call, const ProfilerJob& job) {
    call.name = name_of(job);
    call.commHash = job.communicator_id;
  }
};

template <>
struct ProfilerAbi<2> : ProfilerAbi<3> {
  using Functions = ncclProfiler_v2_t;
  using Descriptor = ncclProfilerEventDescr_v2_t;
  static constexpr int kLastEvent = ncclProfileProxyCtrl;
};

template <>
struct ProfilerAbi<1> : ProfilerAbi<2> {
  using Functions = ncclProfiler_v1_t;
  using Descriptor = ncclProfilerEventDescr_v1_t;
};

}  // namespace weft::plugin
