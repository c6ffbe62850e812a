#include "settings.h"

#include <strings.h>

#include <algorithm>
#include <climits>
#include <stdexcept>
#include <weft/detail/net_settings.hpp>

namespace weft::verbs {
namespace {

using detail::number_setting;
using detail::parse_number;
using detail::setting;
using detail::trimmed;

// Takes the text up to the separator off the front.
std::string_view next_field(std::string_view& text, char separator) {
  const std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return trimmed(field);
}

}  // namespace

PortFilter::PortFilter(std::string_view text) : text_(text) {
  excludes_ = text.starts_with('^');
  if (excludes_) text.remove_prefix(1);
  whole_names_ = text.starts_with('=');
  if (whole_names_) text.remove_prefix(1);
  while (!text.empty()) {
    std::string_view fields = next_field(text, ',');
    if (fields.empty()) continue;
    const std::string name(next_field(fields, ':'));
    // NCCL allows a rail and a plane behind the port, which choose nothing.
    const std::string port(next_field(fields, ':'));
    const std::optional<int> number = parse_number(port, 1, UINT8_MAX);
    if (name.empty() || (!port.empty() && !number)) {
      throw std::invalid_argument("NCCL_IB_HCA=" + text_ +
                                  " is not a list of NAME or NAME:PORT, with ports from 1 to 255");
    }
    entries_.push_back({name, number});
  }
}

bool PortFilter::accepts(std::string_view device, int port) const {
  const auto matches = [&](const Entry& entry) {
    return (whole_names_ ? device == entry.name : device.starts_with(entry.name)) &&
           entry.port.value_or(port) == port;
  };
  return entries_.empty() || excludes_ != std::any_of(entries_.begin(), entries_.end(), matches);
}

// Read as Weft reads its flags, so that the two agree.
bool Settings::plugin_is_disabled() {
  const std::string text = setting("NCCL_IB_DISABLE");
  return strcasecmp(text.c_str(), "true") == 0 || parse_number(text, 1, INT_MAX);
}

Settings Settings::from_environment() {
  Settings settings{.filter = PortFilter(setting("NCCL_IB_HCA")),
                    .gid_index = number_setting("NCCL_IB_GID_INDEX", -1, UINT8_MAX),
                    .traffic_class = number_setting("NCCL_IB_TC", -1, UINT8_MAX),
                    .service_level = number_setting("NCCL_IB_SL", -1, 15)};
  settings.timeout = number_setting("NCCL_IB_TIMEOUT", 0, 31).value_or(settings.timeout);
  settings.retries = number_setting("NCCL_IB_RETRY_CNT", 0, 7).value_or(settings.retries);
  settings.queue_pairs =
      number_setting("NCCL_IB_QPS_PER_CONNECTION", 1, kMostQueuePairs).value_or(settings.queue_pairs);
  return settings;
}

}  // namespace weft::verbs
