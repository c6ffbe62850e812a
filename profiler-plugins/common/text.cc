#include "common/text.h"

#include <fmt/format.h>

#include <boost/nowide/utf/convert.hpp>

namespace weft::profilers {
namespace {

// Prometheus has no escape for control characters other than the line feed, and takes them as they are.
std::string in_quotes(std::string_view text, bool escapes_controls) {
  std::string quoted = "\"";
  for (const char letter : boost::nowide::utf::convert_string<char>(text.data(), text.data() + text.size())) {
    if (letter == '"' || letter == '\\') {
      quoted += {'\\', letter};
    } else if (letter == '\n') {
      quoted += "\\n";
    } else if (escapes_controls && static_cast<unsigned char>(letter) < ' ') {
      quoted += fmt::format("\\u{:04x}", static_cast<int>(letter));
    } else {
      quoted += letter;
    }
  }
  return quoted + '"';
}

}  // namespace

std::string json_string(std::string_view text) { return in_quotes(text, true); }
std::string label_value(std::string_view text) { return in_quotes(text, false); }

}  // namespace weft::profilers
