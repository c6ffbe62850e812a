#include "base/param.h"

#include <strings.h>

#include <boost/algorithm/string/trim.hpp>
#include <cerrno>
#include <cstdlib>
#include <set>

#include "base/log.h"
#include "base/per_process.h"

namespace weft {
namespace {

struct Rejected {
  std::mutex mutex;
  std::set<std::string> settings;
};

std::optional<int64_t> parse_integer(const std::string& text) {
  char* end = nullptr;
  errno = 0;
  const int64_t number = std::strtoll(text.c_str(), &end, 0);
  if (errno != 0 || end == text.c_str()) return std::nullopt;
  int64_t unit = 1;
  for (const char* suffix : {"", "K", "M", "G"}) {
    int64_t scaled = 0;
    if (same_word(end, suffix) && !__builtin_mul_overflow(number, unit, &scaled)) return scaled;
    unit *= 1024;
  }
  return std::nullopt;
}

}  // namespace

bool same_word(std::string_view a, std::string_view b) {
  return a.size() == b.size() && strncasecmp(a.data(), b.data(), a.size()) == 0;
}

std::optional<std::string> Param::text() const {
  const char* raw = std::getenv(name_);
  std::string value = boost::algorithm::trim_copy(std::string(raw != nullptr ? raw : ""));
  if (value.empty()) return std::nullopt;
  return value;
}

void Param::reject(std::string_view expected) const {
  const std::string setting = fmt::format("{}={}", name_, text().value_or(""));
  auto& rejected = per_process<Rejected>();
  const std::lock_guard lock(rejected.mutex);
  if (rejected.settings.insert(setting).second) log::warn("{} is ignored: expected {}", setting, expected);
}

std::optional<int64_t> IntegerParam::given() const {
  const auto value = text();
  if (!value) return std::nullopt;
  const auto number = parse_integer(*value);
  if (number && *number >= range_.least && *number <= range_.most) return number;
  reject(fmt::format("a whole number from {} to {}", range_.least, range_.most));
  return std::nullopt;
}

std::optional<bool> FlagParam::given() const {
  const auto value = text();
  if (!value) return std::nullopt;
  if (*value == "1" || same_word(*value, "true")) return true;
  if (*value == "0" || same_word(*value, "false")) return false;
  reject("0 or 1");
  return std::nullopt;
}

}  // namespace weft
