// The parameters of params.h, taken together.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/param.h"

namespace weft {

// In the order of their declarations.
std::span<const Param* const> all_params();

// Null if there is none of this name.
const Param* find_param(std::string_view name);

// Warns, with the nearest real name, if the name starts with WEFT_ and is no parameter's.
void warn_if_unknown(std::string_view name, std::string_view origin);

// A table of every parameter's name, value and origin.
std::string param_table();

}  // namespace weft
