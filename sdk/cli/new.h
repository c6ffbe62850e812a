#pragma once

#include <string>

namespace weft::cli {

// `weft new`: writes the folder `name`, or else nothing.
void write_plugin_project(const std::string& kind, const std::string& name);

}  // namespace weft::cli
