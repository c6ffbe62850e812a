// The NCCL_IB_* settings. A bad value throws std::invalid_argument.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::verbs {

inline constexpr int kMostQueuePairs = 128;

// NCCL_IB_HCA: an optional ^ to exclude, an optional = for whole names, then NAME[:PORT] joined by commas.
class PortFilter {
 public:
  PortFilter() = default;
  explicit PortFilter(std::string_view text);

  bool accepts(std::string_view device, int port) const;

  // Whether it asks for some ports, and so is wrong if there are none.
  bool demands() const { return !excludes_ && !entries_.empty(); }
  const std::string& text() const { return text_; }

 private:
  struct Entry {
    std::string name;
    std::optional<int> port;
  };

  std::string text_;
  bool excludes_ = false;
  bool whole_names_ = false;
  std::vector<Entry> entries_;
};

struct Settings {
  static bool plugin_is_disabled();
  static Settings from_environment();

  PortFilter filter;
  std::optional<int> gid_index;
  std::optional<int> traffic_class;
  std::optional<int> service_level;
  uint8_t timeout = 20;
  uint8_t retries = 7;
  int queue_pairs = 1;
};

}  // namespace weft::verbs
