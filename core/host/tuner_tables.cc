#include "host/tuner_tables.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace weft::host {
namespace {

using schedule::Algorithm;
using schedule::Protocol;

// The row that NCCL falls back on. It serves every device, since ranks may differ in theirs.
constexpr int kGeneration = NCCL_VOLTA_COMPCAP_IDX;

// For NCCL a bandwidth of 0 rules a cell out. Here it makes it the last resort.
constexpr double kLeastBandwidth = 1e-12;

schedule::Correction correction(const schedule::Fabric& fabric, const plugin::TunerConstants& constants,
                                Algorithm algorithm, Protocol protocol, const RejectConstant& reject) {
  const auto checked = [&](const char* name, double value, double own) {
    if (std::isfinite(value) && value >= 0) return value;
    reject(name, value);
    return own;
  };
  const schedule::LinkFigures own = schedule::link_figures(fabric, fabric.networked);
  const ncclTunerConstants_v7_t& nccl = constants.nccl;
  const int row = schedule::nccl_row(algorithm);
  const auto column = static_cast<size_t>(protocol);

  // Each bandwidth bounds the cells that it bounds in NCCL.
  std::optional<double> bound;
  const auto limit = [&](bool applies, const char* name, const auto& bandwidths) {
    if (!applies) return;
    const int scale = std::min(fabric.machines - 1, NCCL_TUNING_SCALE_4NODES);
    bound = std::min(bound.value_or(DBL_MAX),
                     checked(name, bandwidths[kGeneration][scale], own.gigabytes_per_second));
  };
  const bool is_tree = algorithm == Algorithm::tree;
  limit(protocol == Protocol::ll, "llMaxBws", nccl.llMaxBws);
  limit(protocol == Protocol::ll128 && algorithm == Algorithm::ring, "perChMaxRingLL128Bws",
        nccl.perChMaxRingLL128Bws);
  limit(protocol == Protocol::ll128 && is_tree, "perChMaxTreeLL128Bws", nccl.perChMaxTreeLL128Bws);
  limit(is_tree, "perChMaxTreeBws", nccl.perChMaxTreeBws);
  limit(algorithm == Algorithm::hierarchical, "perChMaxNVLSTreeBws", nccl.perChMaxNVLSTreeBws);
  const double ratio =
      checked("bwRatio", constants.bandwidth_ratios[fabric.machines > 2 ? 1 : 0][row][column], 1);
  const double bandwidth = std::max(kLeastBandwidth, bound.value_or(own.gigabytes_per_second) * ratio);

  const double hop = nccl.hwLatencies[fabric.networked ? NCCL_HW_NET : NCCL_HW_NVLINK][row][column];
  return {.per_call = checked("baseLatencies", nccl.baseLatencies[row][column], 0),
          .per_hop = checked("hwLatencies", hop, own.hop_microseconds) - own.hop_microseconds,
          .slowdown = own.gigabytes_per_second / bandwidth};
}

}  // namespace

std::optional<Algorithm> algorithm_in(int row) {
  for (const Algorithm algorithm : schedule::kAlgorithms) {
    if (schedule::nccl_row(algorithm) == row) return algorithm;
  }
  return std::nullopt;
}

plugin::CostTable own_costs(const schedule::Fabric& fabric, const schedule::Demand& demand) {
  plugin::CostTable costs;
  costs.fill({NCCL_ALGO_PROTO_IGNORE, NCCL_ALGO_PROTO_IGNORE, NCCL_ALGO_PROTO_IGNORE});
  const auto estimate = [&](const schedule::Shape& shape) {
    return static_cast<float>(
        std::min<double>(schedule::estimate_microseconds(fabric, demand, shape), FLT_MAX / 2));
  };
  const schedule::Shape best = schedule::choose(fabric, demand);
  const float above_best = std::nextafter(estimate(best), FLT_MAX);  // So that it wins its ties.
  for (const Algorithm algorithm : schedule::kAlgorithms) {
    for (const Protocol protocol : schedule::kProtocols) {
      if (const auto shape = schedule::shape_for(fabric, demand, algorithm, protocol)) {
        costs[schedule::nccl_row(algorithm)][static_cast<size_t>(protocol)] =
            std::max(estimate(*shape), *shape == best ? 0 : above_best);
      }
    }
  }
  return costs;
}

std::string why_unavailable(const schedule::Fabric& fabric, const schedule::Demand& demand, int row,
                            Protocol protocol) {
  const auto algorithm = algorithm_in(row);
  return algorithm ? schedule::why_not(fabric, demand, *algorithm, protocol) : "Weft has no such algorithm";
}

plugin::TunerConstants own_constants(const schedule::Fabric& fabric) {
  return {schedule::link_figures(fabric, false).hop_microseconds,
          schedule::link_figures(fabric, true).hop_microseconds,
          schedule::link_figures(fabric, fabric.networked).gigabytes_per_second};
}

schedule::Corrections corrections(const schedule::Fabric& fabric, const plugin::TunerConstants& constants,
                                  const RejectConstant& reject) {
  schedule::Corrections all;
  for (const Algorithm algorithm : schedule::kAlgorithms) {
    for (const Protocol protocol : schedule::kProtocols) {
      all[static_cast<size_t>(algorithm)][static_cast<size_t>(protocol)] =
          correction(fabric, constants, algorithm, protocol, reject);
    }
  }
  return all;
}

}  // namespace weft::host
