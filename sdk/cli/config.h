#pragma once

namespace weft::cli {

struct ConfigOptions {
  bool json = false;
  bool markdown = false;
};

// `weft config`: every setting's value and origin, or the reference that docs/settings.md ends with.
void print_config(const ConfigOptions& options);

}  // namespace weft::cli
