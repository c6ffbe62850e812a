#include "schedule/algorithm_filter.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/param.h"

namespace weft::schedule {
namespace {

// NCCL's names for our algorithms, in their order, then its names that stand for none of them.
constexpr std::array kNcclNames{"CollNetDirect", "NVLS", "Ring", "Tree", "PAT", "CollNetChain", "NVLSTree"};

std::vector<std::string> split(std::string_view text, const char* separator) {
  std::vector<std::string> parts;
  boost::algorithm::split(parts, text, boost::algorithm::is_any_of(separator));
  for (std::string& part : parts) boost::algorithm::trim(part);
  std::erase(parts, "");
  return parts;
}

size_t position(std::span<const char* const> names, std::string_view word) {
  return std::find_if(names.begin(), names.end(), [&](const char* name) { return same_word(name, word); }) -
         names.begin();
}

}  // namespace

uint8_t AlgorithmFilter::parse_list(std::string_view list) {
  const bool inverted = list.starts_with('^');
  uint8_t mask = 0;
  for (const std::string& word : split(list.substr(inverted ? 1 : 0), ",")) {
    size_t index = position(kAlgorithmNames, word);
    if (index == kAlgorithmNames.size()) index = position(kNcclNames, word);
    if (index == kNcclNames.size()) {
      fail(ncclInvalidUsage, "NCCL_ALGO: '{}' is no algorithm; use {} or NCCL's names for them", word,
           fmt::join(kAlgorithmNames, ", "));
    }
    mask |= 1U << index;
  }
  return inverted ? ~mask : mask;
}

AlgorithmFilter::AlgorithmFilter(std::string_view text) : AlgorithmFilter() {
  const auto governed = std::span(kCollectiveNames).first(masks_.size());
  bool first = true;
  for (const std::string& clause : split(text, ";")) {
    const std::vector<std::string> parts = split(clause, ":");
    if (parts.size() == 1 && first) {
      masks_.fill(parse_list(parts[0]));
    } else if (parts.size() == 2 && position(governed, parts[0]) < governed.size()) {
      masks_[position(governed, parts[0])] = parse_list(parts[1]);
    } else {
      fail(ncclInvalidUsage, "NCCL_ALGO: '{}' should be COLLECTIVE:ALGORITHM,... with one of {}", clause,
           fmt::join(governed, ", "));
    }
    first = false;
  }
}

}  // namespace weft::schedule
