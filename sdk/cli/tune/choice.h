#pragma once

#include <string>

#include "schedule/step.h"

namespace weft::cli::tuning {

struct Choice {
  schedule::Algorithm algorithm;
  schedule::Protocol protocol;

  bool operator==(const Choice&) const = default;
  std::string name() const { return std::string(schedule::name(algorithm)) + "/" + schedule::name(protocol); }
};

}  // namespace weft::cli::tuning
