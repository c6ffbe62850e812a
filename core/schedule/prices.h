// What a shape is thought to cost.
#pragma once

#include "schedule/cost_model.h"

namespace weft::schedule {

// In microseconds, with the fabric's corrections.
double price(const Fabric& fabric, const Demand& demand, const Shape& shape);

// The cheapest flat schedule among the machines of a hierarchical shape. Ranks do not compare it as they do
// the algorithm, so no tuner's correction has a say.
Algorithm cheapest_across(const Fabric& fabric, const Demand& demand, Shape shape);

}  // namespace weft::schedule
