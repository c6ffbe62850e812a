#include "base/param.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <strings.h>

#include <algorithm>
#include <bit>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cerrno>
#include <cstdlib>
#include <map>
#include <set>
#include <vector>

#include <weft/detail/per_process.hpp>
#include "base/log.h"
#include "base/params.h"

namespace weft {
namespace {

constexpr const char* kHidden = "(hidden)";

constinit std::atomic<ParamSource> current_source = nullptr;

struct Cache {
  struct Entry {
    std::optional<Assignment> assignment;
    bool is_text = false;
    bool valid = false;
  };

  std::recursive_mutex mutex;  // A source may log, and the log reads parameters.
  std::map<std::string, Entry> entries;
  std::set<std::string> rejected;
};

std::optional<Assignment> trimmed(std::optional<Assignment> given) {
  if (given) boost::algorithm::trim(given->text);
  return given && !given->text.empty() ? given : std::nullopt;
}

bool is_cached(std::string_view name) {
  if (name == params::kNoCache.name()) return true;
  const auto listed = split_list(params::kNoCache.text().value_or(""), ",|");
  return std::none_of(listed.begin(), listed.end(), [&](const std::string& word) {
    return same_word(word, name) || same_word(word, "ALL");
  });
}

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

std::string with_unit(int64_t number) {
  const char* suffix = "";
  for (const char* larger : {"K", "M", "G"}) {
    if (number == 0 || number % 1024 != 0) break;
    number /= 1024;
    suffix = larger;
  }
  return fmt::format("{}{}", number, suffix);
}

std::optional<int64_t> parse_mask(const std::string& text, std::span<const Param::Bits> bits, int64_t all) {
  const bool inverted = text.starts_with('^');
  int64_t mask = 0;
  for (const std::string& word : split_list(text.substr(inverted ? 1 : 0), ",|")) {
    const auto named = std::find_if(bits.begin(), bits.end(),
                                    [&](const auto& known) { return same_word(word, known.word); });
    if (named == bits.end()) return std::nullopt;
    mask |= named->value;
  }
  return inverted ? all & ~mask : mask;
}

std::string spell_mask(int64_t mask, std::span<const Param::Bits> bits) {
  std::vector<const char*> words;
  int64_t unspelled = mask;
  for (const auto& [word, value] : bits) {
    if (value == mask) return word;
    if (std::has_single_bit(static_cast<uint64_t>(value)) && (unspelled & value) != 0) {
      words.push_back(word);
      unspelled &= ~value;
    }
  }
  return fmt::format("{}", fmt::join(words, ","));
}

}  // namespace

bool same_word(std::string_view a, std::string_view b) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the sizes are equal.
  return a.size() == b.size() && strncasecmp(a.data(), b.data(), a.size()) == 0;
}

std::vector<std::string> split_list(std::string_view list, const char* separators) {
  std::vector<std::string> entries;
  boost::algorithm::split(entries, list, boost::algorithm::is_any_of(separators));
  for (std::string& entry : entries) boost::algorithm::trim(entry);
  std::erase(entries, "");
  return entries;
}

std::optional<Assignment> from_environment(const char* name) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::optional(Assignment{text, "environment"}) : std::nullopt;
}

void read_params_from(ParamSource source) { current_source = source; }

void forget_texts() {
  auto& cache = per_process<Cache>();
  const std::lock_guard lock(cache.mutex);
  for (auto& [name, entry] : cache.entries) {
    if (entry.is_text && name != params::kNoCache.name()) entry.valid = false;
  }
}

void Param::forget() const {
  auto& cache = per_process<Cache>();
  const std::lock_guard lock(cache.mutex);
  cache.entries[name_].valid = false;
}

std::optional<Assignment> Param::assignment() const {
  const ParamSource source = current_source;
  if (source == nullptr) return trimmed(from_environment(name_));
  auto& cache = per_process<Cache>();
  const std::lock_guard lock(cache.mutex);
  Cache::Entry& entry = cache.entries[name_];
  if (is_cached(name_) && entry.valid) return entry.assignment;

  std::optional<Assignment> now = trimmed(source(name_));
  const bool is_news = now && !(entry.assignment && entry.assignment->text == now->text);
  entry = {.assignment = now, .is_text = type_ == Type::text || type_ == Type::secret, .valid = true};
  if (is_news) {
    log::info(NCCL_ENV, "{} set by {} to {}", name_, now->origin,
              type_ == Type::secret ? kHidden : now->text);
  }
  return now;
}

std::optional<std::string> Param::text() const {
  const auto given = assignment();
  return given ? std::optional(given->text) : std::nullopt;
}

bool Param::is_empty() const {
  const ParamSource source = current_source;
  return !text() && (source != nullptr ? source : from_environment)(name_).has_value();
}

std::optional<int64_t> Param::parse(const std::string& text) const {
  if (type_ == Type::mask) return parse_mask(text, bits_, range_.most);
  if (type_ == Type::integer) {
    const auto number = parse_integer(text);
    return number && *number >= range_.least && *number <= range_.most ? number : std::nullopt;
  }
  if (type_ == Type::flag) {
    if (const auto number = parse_integer(text); number >= 0) return number > 0;  // As in NCCL.
    if (same_word(text, "true")) return 1;
    if (same_word(text, "false")) return 0;
  }
  for (size_t i = 0; i < words_.size(); ++i) {
    if (same_word(text, words_[i])) return i;
  }
  return std::nullopt;
}

std::optional<int64_t> Param::parse_or_warn(const Assignment& given) const {
  if (const auto number = parse(given.text)) return number;
  const std::string setting = fmt::format("{}={}", name_, given.text);
  auto& cache = per_process<Cache>();
  const std::lock_guard lock(cache.mutex);
  if (cache.rejected.insert(setting).second) {
    log::warn("{} is ignored: expected {} (set by {})", setting, accepted(), given.origin);
  }
  return std::nullopt;
}

std::optional<int64_t> Param::number() const {
  const auto given = assignment();
  return given ? parse_or_warn(*given) : std::nullopt;
}

Param::Reading Param::read() const {
  if (const auto given = assignment()) {
    if (type_ == Type::text) return {given->text, std::nullopt, given->origin};
    if (type_ == Type::secret) return {kHidden, std::nullopt, given->origin};
    if (const auto number = parse_or_warn(*given)) return {spell(*number), number, given->origin};
  }
  return fallback_ == kUnset ? Reading{} : Reading{spell(fallback_), fallback_};
}

std::string Param::spell(int64_t number) const {
  if (type_ == Type::choice) return words_[number];
  return type_ == Type::mask ? spell_mask(number, bits_) : std::to_string(number);
}

std::string Param::default_text() const {
  if (fallback_ == kUnset) return "";
  return type_ == Type::integer ? with_unit(fallback_) : spell(fallback_);
}

std::string Param::accepted() const {
  if (type_ == Type::flag) return "0 or 1";
  if (type_ == Type::integer) {
    return fmt::format("a whole number from {} to {}", with_unit(range_.least), with_unit(range_.most));
  }
  if (type_ == Type::choice) return fmt::format("one of {}", fmt::join(words_, ", "));
  std::vector<const char*> words;
  for (const Bits& named : bits_) words.push_back(named.word);
  return type_ == Type::mask ? fmt::format("any of {}", fmt::join(words, ", ")) : "text";
}

}  // namespace weft
