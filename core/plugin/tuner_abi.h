// The versions of the tuner ABI. Each states what differs from the one before, and no other code asks about
// versions.
#pragma once

#include <cstring>
#include <weft/detail/tuner_constants.hpp>

#include "plugin/tuner.h"

namespace weft::plugin {

// Ranks must be asked the same question, but each forms its groups as it likes.
inline constexpr int kPipelinedCalls = 1;

inline float** as_declared(CostTable& costs) { return reinterpret_cast<float**>(costs.data()); }

// What init is pointed to. It lasts as long as the context, as in NCCL, so a plugin may keep the pointers.
struct TunerSetup {
  TunerJob job;
  TunerConstants constants;
  ncclDebugLogger_t logger;
  rcclTunerConstants_v5_t constants_v5{};
};

template <int kVersion>
struct TunerAbi;

template <>
struct TunerAbi<2> {
  using Functions = ncclTuner_v2_t;

  static ncclResult_t init(const auto& plugin, void** context, const TunerSetup& setup) {
    return plugin.init(setup.job.ranks, setup.job.machines.nNvlDomains, setup.logger, context);
  }

  // It names one cell instead of editing them. Its CollNet flag covers both of those rows.
  static ncclResult_t adjust(const Functions& plugin, void* context, ncclFunc_t function, size_t bytes,
                             CostTable& costs, bool /*in_windows*/, int* channels) {
    const auto offers = [&](int row) { return costs[row][NCCL_PROTO_SIMPLE] >= 0; };
    int row = NCCL_ALGO_UNDEF;
    int column = NCCL_PROTO_UNDEF;
    const ncclResult_t result = plugin.getCollInfo(
        context, function, bytes, offers(NCCL_ALGO_COLLNET_DIRECT) || offers(NCCL_ALGO_COLLNET_CHAIN),
        offers(NCCL_ALGO_NVLS) || offers(NCCL_ALGO_NVLS_TREE), kPipelinedCalls, &row, &column, channels);
    const bool names_a_cell =
        row >= 0 && row < NCCL_NUM_ALGORITHMS && column >= 0 && column < NCCL_NUM_PROTOCOLS;
    if (names_a_cell && costs[row][column] >= 0) costs[row][column] = 0;
    return result;
  }

  static decltype(ncclTuner_v6_t::getChunkSize) resize(const auto& /*plugin*/) { return nullptr; }
  static auto finalize(const auto& plugin) { return plugin.destroy; }
};

template <>
struct TunerAbi<3> : TunerAbi<2> {
  using Functions = ncclTuner_v3_t;

  static ncclResult_t adjust(const Functions& plugin, void* context, ncclFunc_t function, size_t bytes,
                             CostTable& costs, bool /*in_windows*/, int* channels) {
    return plugin.getCollInfo(context, function, bytes, kPipelinedCalls, as_declared(costs),
                              NCCL_NUM_ALGORITHMS, NCCL_NUM_PROTOCOLS, channels);
  }
};

template <>
struct TunerAbi<4> : TunerAbi<3> {
  using Functions = ncclTuner_v4_t;

  static ncclResult_t adjust(const auto& plugin, void* context, ncclFunc_t function, size_t bytes,
                             CostTable& costs, bool in_windows, int* channels) {
    return plugin.getCollInfo(context, function, bytes, kPipelinedCalls, as_declared(costs),
                              NCCL_NUM_ALGORITHMS, NCCL_NUM_PROTOCOLS, in_windows ? 1 : 0, channels);
  }
};

template <>
struct TunerAbi<5> : TunerAbi<4> {
  using Functions = ncclTuner_v5_t;

  static ncclResult_t init(const auto& plugin, void** context, TunerSetup& setup) {
    auto& [job, constants, logger, older] = setup;
    detail::copy_tuner_constants(constants.nccl, older.nccl);
    std::memcpy(older.bwRatio, constants.bandwidth_ratios, sizeof older.bwRatio);
    const ncclResult_t result = plugin.init(context, job.communicator_id, job.ranks, job.machines.nNvlDomains,
                                            logger, &job.machines, &older.nccl);
    detail::copy_tuner_constants(older.nccl, constants.nccl);
    std::memcpy(constants.bandwidth_ratios, older.bwRatio, sizeof older.bwRatio);
    return result;
  }

  static auto finalize(const auto& plugin) { return plugin.finalize; }
};

template <>
struct TunerAbi<6> : TunerAbi<5> {
  using Functions = ncclTuner_v6_t;

  static auto resize(const auto& plugin) { return plugin.getChunkSize; }
};

template <>
struct TunerAbi<7> : TunerAbi<6> {
  using Functions = ncclTuner_v7_t;

  static ncclResult_t init(const Functions& plugin, void** context, TunerSetup& setup) {
    TunerJob& job = setup.job;
    return plugin.init(context, job.communicator_id, job.ranks, job.machines.nNvlDomains, setup.logger,
                       &job.machines, &setup.constants.nccl);
  }
};

}  // namespace weft::plugin
