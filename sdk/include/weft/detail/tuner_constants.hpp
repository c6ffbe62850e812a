#pragma once

#include <algorithm>
#include <cstring>

namespace weft::detail {

// Between two versions of a tuner's constants. GPU generations that only `to` has stay as they are.
template <typename From, typename To>
void copy_tuner_constants(const From& from, To& to) {
  const auto copy = [](const auto& source, auto& target) {
    std::memcpy(target, source, std::min(sizeof source, sizeof target));
  };
  copy(from.baseLatencies, to.baseLatencies);
  copy(from.hwLatencies, to.hwLatencies);
  copy(from.llMaxBws, to.llMaxBws);
  copy(from.perChMaxRingLL128Bws, to.perChMaxRingLL128Bws);
  copy(from.perChMaxTreeLL128Bws, to.perChMaxTreeLL128Bws);
  copy(from.perChMaxTreeBws, to.perChMaxTreeBws);
  copy(from.perChMaxNVLSTreeBws, to.perChMaxNVLSTreeBws);
}

}  // namespace weft::detail
