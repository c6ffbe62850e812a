// Users' text, in quotes. Bytes that are not UTF-8 become U+FFFD.
#pragma once

#include <string>
#include <string_view>

namespace weft::profilers {

std::string json_string(std::string_view text);
std::string label_value(std::string_view text);  // For Prometheus.

}  // namespace weft::profilers
