#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace weft::cli::report {

// Markup. Text gets into it only by being escaped, so no name can shape the page.
class Html {
 public:
  Html() = default;

  // Arguments are numbers, markup or text.
  template <size_t Length, typename... Args>
  explicit Html(const char (&markup)[Length], const Args&... arguments) {
    add(markup, arguments...);
  }

  template <size_t Length, typename... Args>
  void add(const char (&markup)[Length], const Args&... arguments) {
    append(markup, safe(arguments)...);
  }

  const std::string& str() const { return markup_; }

 private:
  template <typename... Args>
  void append(std::string_view markup, const Args&... arguments) {
    markup_ += fmt::vformat(markup, fmt::make_format_args(arguments...));
  }

  static std::string safe(const Html& html) { return html.markup_; }
  static double safe(double number) { return number; }
  static std::string safe(std::string_view text) {
    std::string escaped;
    for (const char c : text) {
      switch (c) {
        case '&':
          escaped += "&amp;";
          break;
        case '<':
          escaped += "&lt;";
          break;
        case '>':
          escaped += "&gt;";
          break;
        case '"':
          escaped += "&quot;";
          break;
        default:
          escaped += c;
      }
    }
    return escaped;
  }

  std::string markup_;
};

}  // namespace weft::cli::report
