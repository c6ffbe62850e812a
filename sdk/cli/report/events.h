// Reads a trace event by event, so that its size does not matter and damage costs only the events that it
// hits.
#pragma once

#include <simdjson.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "report/trace.h"

namespace weft::cli::report {

using Json = simdjson::dom::object;

// Gives the objects directly within a file's outermost one: first `otherData`, then the events.
class EventStream {
 public:
  explicit EventStream(const std::filesystem::path& path);

  // The event lasts until the next call.
  std::optional<Json> next();

  size_t damaged() const { return damaged_; }
  bool is_whole() const { return depth_ == 0; }  // Once the last event has been given.

 private:
  std::optional<std::string_view> next_text();
  bool read_more();

  std::filesystem::path path_;
  std::ifstream file_;
  simdjson::dom::parser parser_;
  std::string buffer_;
  size_t start_ = 0, at_ = 0, end_ = 0;  // Of the event, of the scan, and of what has been read.
  int64_t depth_ = 0;
  bool is_in_string_ = false;
  size_t damaged_ = 0;
};

// A time in microseconds. One of more than a dozen years is damage, and would overflow sums.
inline std::optional<Time> time_of(simdjson::simdjson_result<simdjson::dom::element> value) {
  double microseconds = 0;
  if (value.get(microseconds) != simdjson::SUCCESS || std::abs(microseconds) > 4e14) return std::nullopt;
  return std::llround(microseconds * 1000);
}

template <typename T>
T field_or(const Json& object, std::string_view key, T otherwise) {
  T value{};
  return object[key].get(value) == simdjson::SUCCESS ? value : otherwise;
}

inline std::string_view text_of(const Json& object, std::string_view key) {
  return field_or<std::string_view>(object, key, "");
}

}  // namespace weft::cli::report
