#pragma once

#include <string>

#include "host/chooser.h"

namespace weft::host {

// The schedule that a call would get, and why.
struct Explanation {
  schedule::Shape shape;
  double microseconds = 0;
  schedule::Decider decider = schedule::Decider::model;  // Of the algorithm.
  std::string text;
};

// Asks the tuner, and throws, as the call itself would.
Explanation explain(Chooser& chooser, const schedule::Demand& demand);

}  // namespace weft::host
