#include "base/param_list.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/log.h"
#include "base/params.h"

namespace weft {
namespace {

constexpr const Param* kAllParams[] = {
#include "param_addresses.inc"
};

// Levenshtein's.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replacing = diagonal + (same_word({&letter, 1}, b.substr(i - 1, 1)) ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replacing, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

// Prefixes are left out of the comparison, since WEFT_ALGO is most likely meant to be NCCL_ALGO.
const Param& nearest_param(std::string_view name) {
  constexpr size_t kPrefix = std::string_view("WEFT_").size();
  constexpr size_t kLongestCompared = 64;
  const auto distance = [&](const Param* param) {
    return edit_distance(name.substr(kPrefix, kLongestCompared), param->name() + kPrefix);
  };
  return **std::min_element(std::begin(kAllParams), std::end(kAllParams),
                            [&](const Param* a, const Param* b) { return distance(a) < distance(b); });
}

}  // namespace

std::span<const Param* const> all_params() { return kAllParams; }

const Param* find_param(std::string_view name) {
  for (const Param* param : kAllParams) {
    if (param->name() == name) return param;
  }
  return nullptr;
}

void warn_if_unknown(std::string_view name, std::string_view origin) {
  const auto in_any_case = [&](const Param* param) { return same_word(param->name(), name); };
  const bool meant_for_us =
      name.starts_with("WEFT_") || std::any_of(std::begin(kAllParams), std::end(kAllParams), in_any_case);
  if (!meant_for_us || find_param(name) != nullptr) return;
  log::warn("{} is no setting of Weft's; the nearest is {} (set by {})", name, nearest_param(name).name(),
            origin);
}

std::string param_table() {
  constexpr const char* kRow = "\n{:<38} {:<20} {}";
  std::string table = fmt::format(kRow, "NAME", "VALUE", "ORIGIN");
  for (const Param* param : kAllParams) {
    const Param::Reading reading = param->read();
    table += fmt::format(kRow, param->name(), reading.text, reading.origin);
  }
  return table.substr(1);
}

}  // namespace weft
