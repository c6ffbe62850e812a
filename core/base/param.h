#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace weft {

// Equality without regard to ASCII letter case.
bool same_word(std::string_view a, std::string_view b);

// A setting, declared once with its name, default and help. Values are looked up at init, off the data path.
class Param {
 public:
  constexpr Param(const char* name, const char* help) : name_(name), help_(help) {}
  const char* name() const { return name_; }
  const char* help() const { return help_; }

  // The text as set, without surrounding blanks; nothing if it is unset or empty.
  std::optional<std::string> text() const;

 protected:
  // Warns, once for each value, that the text is not `expected` and the default stands.
  void reject(std::string_view expected) const;

 private:
  const char* name_;
  const char* help_;
};

// Written as in C, as NCCL reads them, with an optional K, M or G for powers of 1,024.
class IntegerParam : public Param {
 public:
  struct Range {
    int64_t least, most;
  };
  constexpr IntegerParam(const char* name, int64_t fallback, Range range, const char* help)
      : Param(name, help), fallback_(fallback), range_(range) {}
  int64_t fallback() const { return fallback_; }
  std::optional<int64_t> given() const;
  int64_t get() const { return given().value_or(fallback_); }

 private:
  int64_t fallback_;
  Range range_;
};

class FlagParam : public Param {
 public:
  using Param::Param;
  std::optional<bool> given() const;
  bool get() const { return given().value_or(false); }
};

// One of a list of words, in any letter case; the enumerators follow the order of the words.
template <typename Enum>
class ChoiceParam : public Param {
 public:
  constexpr ChoiceParam(const char* name, Enum fallback, std::span<const char* const> words, const char* help)
      : Param(name, help), fallback_(fallback), words_(words) {}
  Enum fallback() const { return fallback_; }

  std::optional<Enum> parsed() const {
    const auto word = text();
    for (size_t i = 0; word && i < words_.size(); ++i) {
      if (same_word(*word, words_[i])) return static_cast<Enum>(i);
    }
    return std::nullopt;
  }

  Enum get() const {
    if (const auto value = parsed()) return *value;
    if (text()) {
      std::string expected = "one of";
      for (const char* word : words_) expected.append(" ").append(word);
      reject(expected);
    }
    return fallback_;
  }

 private:
  Enum fallback_;
  std::span<const char* const> words_;
};

}  // namespace weft
