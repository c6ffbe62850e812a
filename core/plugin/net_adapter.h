// Makes a Net of an exported table, whichever version it has.
#pragma once

#include "plugin/discovery.h"
#include "plugin/net.h"

namespace weft::plugin {

inline Candidate bundled_net(std::string_view name) { return bundled_candidate(kNetKind, name); }

// The plugin started, and found nothing to drive.
struct NoNetDevice : Error {
  using Error::Error;
};

// Requires the table's turn. Throws if the plugin cannot serve.
std::unique_ptr<Net> start_net(const Table& table, const NetRequest& request);

}  // namespace weft::plugin
