#pragma once

#include <vector>
#include <weft/detail/sockets.hpp>
#include <weft/sdk/net.hpp>

#include "address.h"

namespace weft::verbs {

// One port of an adapter. It holds nothing open, so a forked child can use its parent's list.
struct Device : sdk::NetDevice {
  Settings settings;
  PortAddress address;  // When it was found.
  detail::Addresses meeting_addresses;
};

// The active ports that NCCL_IB_HCA selects, best first. If there are none, it warns why and the host goes
// on to another plugin. It throws instead if the settings are at fault.
std::vector<Device> find_devices();

}  // namespace weft::verbs
