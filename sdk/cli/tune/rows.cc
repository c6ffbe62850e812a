#include "tune/rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>

namespace weft::cli::tuning {
namespace {

constexpr std::array kRowNames{"tree", "ring", "collnet_direct", "collnet_chain", "nvls", "nvls_tree", "pat"};

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

// The last size that is nearer, in proportion, to the first.
size_t halfway(size_t first, size_t second) {
  return static_cast<size_t>(std::sqrt(static_cast<long double>(first) * second));
}

struct Span {
  const Finding* finding;
  size_t min_bytes, max_bytes;
};

Span reach_of(std::span<const Finding> findings, size_t i) {
  const Finding& own = findings[i];
  Span span{&own, own.bytes / 2 + 1, own.bytes * 2};
  if (i > 0 && findings[i - 1].collective == own.collective)
    span.min_bytes = std::max(halfway(findings[i - 1].bytes, own.bytes) + 1, span.min_bytes);
  if (i + 1 < findings.size() && findings[i + 1].collective == own.collective)
    span.max_bytes = std::min(halfway(own.bytes, findings[i + 1].bytes), span.max_bytes);
  return span;
}

}  // namespace

std::vector<std::string> table_rows(std::span<const Finding> findings, int machines, int ranks) {
  std::vector<Span> spans;
  for (size_t i = 0; i < findings.size(); ++i) {
    if (!findings[i].better) continue;
    const Span span = reach_of(findings, i);
    const bool continues = !spans.empty() && spans.back().finding->collective == findings[i].collective &&
                           spans.back().finding->better == findings[i].better &&
                           spans.back().max_bytes + 1 == span.min_bytes;
    if (continues) {
      spans.back().max_bytes = span.max_bytes;
    } else {
      spans.push_back(span);
    }
  }
  std::vector<std::string> rows;
  rows.reserve(spans.size());
  for (const auto& [finding, min_bytes, max_bytes] : spans) {
    rows.push_back(fmt::format("{},{},{},{},{},-1,{},{}", lower_case(finding->collective), min_bytes,
                               max_bytes, kRowNames[nccl_row(finding->better->algorithm)],
                               lower_case(name(finding->better->protocol)), machines, ranks));
  }
  return rows;
}

}  // namespace weft::cli::tuning
