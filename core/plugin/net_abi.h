// The versions of the net ABI that Weft speaks. Each has one adapter, and no other code asks about versions.
#pragma once

#include <array>

#include "plugin/net.h"

namespace weft::plugin {

struct NetAbi {
  int version;
  // Both take the address of the exported ncclNetPlugin_vN. `start` throws if the plugin cannot serve.
  std::string (*table_name)(const void* table);
  std::unique_ptr<Net> (*start)(const Library& library, const void* table, const NetRequest& request);
};

extern const NetAbi kNetAbiV12;

// Newest first.
inline constexpr std::array kNetAbis{&kNetAbiV12};

}  // namespace weft::plugin
