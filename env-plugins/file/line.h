// One line of a settings file: [export] NAME = VALUE [# comment]
#pragma once

#include <optional>
#include <weft/detail/text_file.hpp>

namespace weft::env {

using detail::kBlanks;
using detail::trim;
using detail::Unreadable;

struct Entry {
  std::string name, value;
};

inline bool is_blank(char c) { return kBlanks.find(c) != std::string_view::npos; }

inline bool is_remark(std::string_view text) { return text.empty() || text.starts_with('#'); }

inline std::string_view parse_name(std::string_view text) {
  constexpr std::string_view kExport = "export";
  constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  text = trim(text);
  if (text.size() > kExport.size() && text.starts_with(kExport) && is_blank(text[kExport.size()])) {
    text = trim(text.substr(kExport.size()));
  }
  if (text.empty() || text.find_first_not_of(kLetters) != std::string_view::npos) {
    throw Unreadable("expected a name of letters, digits and _ before =");
  }
  return text;
}

// As in a shell, # starts a comment only after a blank, and not within quotes.
inline std::string_view parse_value(std::string_view text) {
  if (const std::string_view quoted = trim(text); quoted.starts_with('"') || quoted.starts_with('\'')) {
    const size_t end = quoted.find(quoted.front(), 1);
    if (end == std::string_view::npos) throw Unreadable("the quote is not closed");
    if (!is_remark(trim(quoted.substr(end + 1)))) throw Unreadable("there is text after the closing quote");
    return quoted.substr(1, end - 1);
  }
  for (size_t i = 1; i < text.size(); ++i) {
    if (text[i] == '#' && is_blank(text[i - 1])) return trim(text.substr(0, i));
  }
  return trim(text);
}

// Nothing for a blank line or a comment.
inline std::optional<Entry> parse_line(std::string_view line) {
  if (is_remark(line)) return std::nullopt;
  const size_t equals = line.find('=');
  if (equals == std::string_view::npos) throw Unreadable("expected NAME=VALUE");
  return Entry{std::string(parse_name(line.substr(0, equals))),
               std::string(parse_value(line.substr(equals + 1)))};
}

}  // namespace weft::env
