#pragma once

#include "plugin/net.h"

namespace weft::plugin {

// The numbers of the devices that a rank's links use: the nearest, and of those the fastest. They all take
// the same kinds of memory. Device 0 must be driven by the host.
std::vector<int> choose_devices(std::span<const NetDevice> devices, const Whereabouts& rank);

}  // namespace weft::plugin
