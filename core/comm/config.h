#pragma once

#include <nccl.h>

#include <optional>
#include <string>

namespace weft::comm {

// A communicator's copy of ncclConfig_t, with the environment's overrides.
struct Config {
  bool blocking = true;
  int traffic_class = -1;
  std::optional<std::string> net_name;
  std::optional<std::string> name;
  ncclConfig_t numbers = NCCL_CONFIG_INITIALIZER;  // Every int field, or its default if it has one.

  // Reads a struct of any release within its stated size; null gives the defaults.
  // Throws ncclInvalidArgument at a bad field.
  static Config read(const ncclConfig_t* given);
};

}  // namespace weft::comm
