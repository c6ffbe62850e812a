#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "bootstrap/message.h"

namespace weft::test::fuzz {

// Reads a fuzzer's input as choices. Past its end they are all 0, which stands for doing no harm.
class Script {
 public:
  explicit Script(std::span<const uint8_t> input) : rest_(input) {}

  bool has_ended() const { return rest_.empty(); }

  uint8_t byte() {
    const std::string one = bytes(1);
    return one.empty() ? 0 : one[0];
  }
  size_t below(size_t limit) {
    const size_t high = limit > 256 ? byte() : 0;
    return (high * 256 + byte()) % limit;
  }
  bool one_in(size_t odds) { return below(odds) == odds - 1; }

  std::string bytes(size_t most) {
    const auto taken = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return {taken.begin(), taken.end()};
  }

  std::string damaged(std::string text) {
    constexpr std::array<int64_t, 12> kEdges{0,  1,   2,       3,         4,         -1,
                                             64, 255, 1 << 18, INT32_MAX, INT64_MAX, INT64_MIN};
    for (size_t edits = below(3); edits > 0; --edits) {
      const size_t reach = one_in(2) ? text.size() : std::min<size_t>(text.size(), 16);
      const size_t at = below(reach + 1);
      const size_t width = size_t{1} << below(4);
      if (const size_t way = below(8); way < 5) {
        const size_t field = way < 3 ? at / width * width : at;
        text.replace(field, width, reinterpret_cast<const char*>(&kEdges[below(kEdges.size())]), width);
      } else if (way == 5) {
        text.replace(at, width, bytes(width));
      } else if (way == 6) {
        text.insert(at, bytes(below(64)));
      } else {
        text.resize(at);
      }
    }
    return text;
  }

  bootstrap::Message damaged(const bootstrap::Message& message) {
    return bootstrap::Message::received(message.kind(), damaged(message.body()));
  }

  template <typename T>
  requires std::is_trivially_copyable_v<T> T damaged(T value) {
    damaged(std::string(reinterpret_cast<const char*>(&value), sizeof value))
        .copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  std::span<const uint8_t> rest_;
};

}  // namespace weft::test::fuzz
