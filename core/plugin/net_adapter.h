// Makes a Net of an exported table, whichever version it has.
#pragma once

#include "plugin/discovery.h"
#include "plugin/net.h"

namespace weft::plugin {

// Both require the table's TableState::mutex. start_net throws if the plugin cannot serve.
std::string net_table_name(const Table& table);
std::unique_ptr<Net> start_net(const Table& table, const NetRequest& request);

}  // namespace weft::plugin
