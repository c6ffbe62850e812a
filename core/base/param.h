#pragma once

#include <climits>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// Equality without regard to ASCII letter case.
bool same_word(std::string_view a, std::string_view b);

// The entries of a list, without their blanks and without empty ones.
std::vector<std::string> split_list(std::string_view list, const char* separators);

// The text that a name is set to, and by what: "environment", "file /etc/nccl.conf:3".
struct Assignment {
  std::string text, origin;
};
using ParamSource = std::optional<Assignment> (*)(const char* name);

std::optional<Assignment> from_environment(const char* name);

// From now on parameters come from `source` and are cached at first use. Until then they come straight from
// the environment. A forked child keeps the source and starts with an empty cache.
void read_params_from(ParamSource source);

// Has the texts read again at their next use. NCCL reads them for each communicator, and programs rely on it.
void forget_texts();

// A setting, declared once with its name, type, default, range and help. Values are looked up at init, off
// the data path. This class is a text, and holds what describes the other types.
class Param {
 public:
  enum class Type { text, secret, integer, flag, choice, mask };
  struct Range {
    int64_t least, most;
  };
  struct Bits {
    const char* word;
    int64_t value;
  };
  static constexpr int64_t kUnset = INT_MIN;  // As a default: there is none.

  // The value in force.
  struct Reading {
    std::string text;  // Fit to be shown: a secret is not in it.
    std::optional<int64_t> number;
    std::string origin = "default";
  };

  constexpr Param(const char* name, const char* help) : Param(name, Type::text, kUnset, help) {}
  const char* name() const { return name_; }
  const char* help() const { return help_; }
  Type type() const { return type_; }
  Range range() const { return range_; }

  // The text as set, without surrounding blanks; nothing if it is unset or empty.
  std::optional<std::string> text() const;

  // Set, but to nothing.
  bool is_empty() const;

  // What any type but a text is set to; nothing if it is unset. A bad value counts as unset, with a warning.
  std::optional<int64_t> number() const;

  Reading read() const;
  std::string default_text() const;
  std::string accepted() const;  // In words, such as "0 or 1".

  // Has it read again at its next use.
  void forget() const;

 protected:
  constexpr Param(const char* name, Type type, int64_t fallback, const char* help, Range range = {},
                  std::span<const char* const> words = {}, std::span<const Bits> bits = {})
      : name_(name),
        help_(help),
        type_(type),
        fallback_(fallback),
        range_(range),
        words_(words),
        bits_(bits) {}
  int64_t default_number() const { return fallback_; }

 private:
  std::optional<Assignment> assignment() const;
  std::optional<int64_t> parse(const std::string& text) const;
  std::optional<int64_t> parse_or_warn(const Assignment& given) const;
  std::string spell(int64_t number) const;

  const char* name_;
  const char* help_;
  Type type_;
  int64_t fallback_;
  Range range_;
  std::span<const char* const> words_;
  std::span<const Bits> bits_;
};

// A text that is never printed or logged.
class SecretParam : public Param {
 public:
  constexpr SecretParam(const char* name, const char* help) : Param(name, Type::secret, kUnset, help) {}
};

// Written as in C, as NCCL reads them, with an optional K, M or G for powers of 1,024.
class IntegerParam : public Param {
 public:
  constexpr IntegerParam(const char* name, int64_t fallback, Range range, const char* help)
      : Param(name, Type::integer, fallback, help, range) {}
  int64_t fallback() const { return default_number(); }
  std::optional<int64_t> given() const { return number(); }
  int64_t get() const { return given().value_or(fallback()); }
};

class FlagParam : public Param {
 public:
  constexpr FlagParam(const char* name, const char* help) : FlagParam(name, false, help) {}
  constexpr FlagParam(const char* name, bool fallback, const char* help)
      : Param(name, Type::flag, fallback ? 1 : 0, help, {0, 1}) {}
  std::optional<bool> given() const {
    const auto set = number();
    return set ? std::optional(*set != 0) : std::nullopt;
  }
  bool get() const { return number().value_or(default_number()) != 0; }
};

// One of a list of words, in any letter case; the enumerators follow the order of the words.
template <typename Enum>
class ChoiceParam : public Param {
 public:
  constexpr ChoiceParam(const char* name, Enum fallback, std::span<const char* const> words, const char* help)
      : Param(name, Type::choice, static_cast<int64_t>(fallback), help, {}, words) {}
  Enum fallback() const { return static_cast<Enum>(default_number()); }
  Enum get() const { return static_cast<Enum>(number().value_or(default_number())); }
};

// Words in any letter case, joined by commas or bars. A leading ^ means all but these.
class MaskParam : public Param {
 public:
  constexpr MaskParam(const char* name, int64_t fallback, std::span<const Bits> bits, const char* help)
      : Param(name, Type::mask, fallback, help, {0, all_of(bits)}, {}, bits) {}
  uint64_t get() const { return number().value_or(default_number()); }

 private:
  static constexpr int64_t all_of(std::span<const Bits> bits) {
    int64_t all = 0;
    for (const Bits& named : bits) all |= named.value;
    return all;
  }
};

}  // namespace weft
