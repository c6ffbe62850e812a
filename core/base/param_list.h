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

// Warns, with the nearest real name, of an unknown WEFT_ name and of any name in the wrong letter case.
void warn_if_unknown(std::string_view name, std::string_view origin);

// A table of every parameter's name, value and origin, without a final newline.
std::string param_table();

}  // namespace weft
