// Reading text as people save it, for the bundled plugins.
#pragma once

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace weft::detail {

// Its text says why, and never quotes what was read, which may be a secret.
struct Unreadable : std::runtime_error {
  explicit Unreadable(const std::string& cause) : std::runtime_error(cause) {}
  explicit Unreadable(int error)
      : std::runtime_error(std::generic_category().message(error)),
        absent(error == ENOENT || error == ENOTDIR) {}

  bool absent = false;
};

inline constexpr std::string_view kBlanks = " \t\f\v";

inline std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

inline std::string read_text(const std::string& path) {
  constexpr size_t kMostBytes = 1 << 20;
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) throw Unreadable(errno);
  std::string text;
  std::array<char, 4096> block{};
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    text.append(block.data(), count);
    if (text.size() > kMostBytes) throw Unreadable("it is larger than 1 MiB");
  }
  if (std::ferror(file.get()) != 0) throw Unreadable(errno);
  if (text.find('\0') != std::string::npos)
    throw Unreadable("it has NUL bytes, as UTF-16 does; save it as UTF-8");
  return text;
}

// Every line, without its ending, surrounding blanks or byte order mark.
inline std::vector<std::string> read_lines(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string text = read_text(path);
  std::vector<std::string> lines;
  for (std::string_view rest = text; !rest.empty();) {
    if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    lines.emplace_back(trim(line));
    rest.remove_prefix(line.size());
    rest.remove_prefix(std::min<size_t>(rest.starts_with("\r\n") ? 2 : 1, rest.size()));
  }
  return lines;
}

}  // namespace weft::detail
