#pragma once

#include <nccl.h>

#include <optional>
#include <string>

namespace weft::comm {

// What a host communicator takes from ncclConfig_t, with the environment's overrides.
struct Config {
  bool blocking = true;
  int traffic_class = -1;
  std::optional<std::string> net_name;
  std::optional<std::string> name;

  // Reads a struct of any release within its stated size; null gives the defaults.
  // Throws ncclInvalidArgument at a bad field.
  static Config read(const ncclConfig_t* given);
};

}  // namespace weft::comm
