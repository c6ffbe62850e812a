// The cost model in the terms of the tuner ABI, and back.
#pragma once

#include <functional>

#include "plugin/tuner.h"
#include "schedule/cost_model.h"

namespace weft::host {

inline constexpr std::array kRowNames{"Tree",     "Ring", "CollNetDirect", "CollNetChain", "NVLS",
                                      "NVLSTree", "PAT"};

std::optional<schedule::Algorithm> algorithm_in(int row);

// A call's size as a tuner is told it.
inline size_t whole_bytes(const schedule::Demand& demand, int ranks) {
  return demand.count * demand.element_bytes * (schedule::has_blocks(demand.collective) ? ranks : 1);
}

// The lowest cell is what a rank without a tuner would choose. Throws if there is none.
plugin::CostTable own_costs(const schedule::Fabric& fabric, const schedule::Demand& demand);

// For a cell that own_costs leaves at -1.
std::string why_unavailable(const schedule::Fabric& fabric, const schedule::Demand& demand, int row,
                            schedule::Protocol protocol);

plugin::TunerConstants own_constants(const schedule::Fabric& fabric);

// How the constants differ from those. One that makes no sense goes to `reject`, and counts as unchanged.
using RejectConstant = std::function<void(const char* name, double value)>;
schedule::Corrections corrections(const schedule::Fabric& fabric, const plugin::TunerConstants& constants,
                                  const RejectConstant& reject);

}  // namespace weft::host
