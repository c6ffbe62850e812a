#include "schedule/steering.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/param.h"

namespace weft::schedule {
namespace {

using Names = std::span<const char* const>;

// NCCL's names for our algorithms, in their order, then the one that stands for none of them.
constexpr std::array kNcclNames{"CollNetDirect", "NVLS", "Ring", "Tree", "PAT", "NVLSTree", "CollNetChain"};

std::optional<size_t> position(Names names, std::string_view word) {
  const auto found =
      std::find_if(names.begin(), names.end(), [&](const char* name) { return same_word(name, word); });
  return found != names.end() ? std::optional(found - names.begin()) : std::nullopt;
}

size_t look_up(const char* what, Names names, std::string_view word) {
  if (const auto index = position(names, word)) return *index;
  fail(ncclInvalidArgument, "'{}' is no {}; use one of {}", word, what, fmt::join(names, ", "));
}

size_t read_algorithm(std::string_view word) {
  if (const auto index = position(kAlgorithmNames, word)) return *index;
  if (const auto index = position(kNcclNames, word)) return *index;
  fail(ncclInvalidArgument, "'{}' is no algorithm; use one of {}, or of NCCL's names {}", word,
       fmt::join(kAlgorithmNames, ", "), fmt::join(kNcclNames, ", "));
}

size_t read_protocol(std::string_view word) { return look_up("protocol", kProtocolNames, word); }

uint32_t read_list(std::string_view list, size_t (*read_word)(std::string_view)) {
  const bool inverted = list.starts_with('^');
  uint32_t mask = 0;
  for (const std::string& word : split_list(list.substr(inverted ? 1 : 0), ","))
    mask |= 1U << read_word(word);
  if (mask == 0) read_word(list);  // To refuse a lone ^ or comma.
  return inverted ? ~mask : mask;
}

uint32_t read_number(std::string_view word, size_t least, size_t most) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
  if (error != std::errc() || end != word.end() || number < least || number > most)
    fail(ncclInvalidArgument, "'{}' is no number from {} to {}", word, least, most);
  return number;
}

uint32_t read_value(Parameter parameter, std::string_view text, int most_channels) {
  if (parameter == Parameter::channels) return read_number(text, 1, most_channels);
  if (parameter == Parameter::chunk_bytes) return read_number(text, kChunkUnit, kLargestChunk);
  return read_list(text, parameter == Parameter::algorithm ? read_algorithm : read_protocol);
}

auto read_clauses(Decider by, Parameter parameter, std::string_view text, int most_channels) {
  std::array<Steering::Wish, kSteerableCollectives> wishes;
  const Names steerable = Names(kCollectiveNames).first(wishes.size());
  bool first = true;
  for (const std::string& clause : split_list(text, ";")) {
    const std::vector<std::string> parts = split_list(clause, ":");
    if (parts.size() == 1 && first) {
      wishes.fill({read_value(parameter, parts[0], most_channels), by});
    } else if (const auto collective = parts.size() == 2 ? position(steerable, parts[0]) : std::nullopt) {
      wishes[*collective] = {read_value(parameter, parts[1], most_channels), by};
    } else {
      fail(ncclInvalidArgument, "'{}' should be COLLECTIVE:VALUE, with one of {}", clause,
           fmt::join(steerable, ", "));
    }
    first = false;
  }
  return wishes;
}

// A tag stands for every name that begins with it, such as RING_LL and RING_LL128.
uint32_t read_tag(std::string_view tag) {
  static constexpr std::array kRows{"COLLNET_DIRECT", "NVLS",          "RING", "TREE", "PAT",
                                    "NVLSTREE",       "COLLNET_CHAIN", "SYMK"};
  const auto begins = [](std::string_view text, std::string_view start) {
    return same_word(text.substr(0, start.size()), start);
  };
  if (begins(tag, "SYMK_")) tag = "SYMK";  // One of NCCL's own kernels, and so none of our algorithms.
  uint32_t cells = 0;
  for (const Names rows : {Names(kRows), Names(kAlgorithmNames)}) {
    for (size_t row = 0; row < rows.size(); ++row) {
      for (size_t column = 0; column < kProtocolNames.size(); ++column) {
        if (!tag.empty() && begins(fmt::format("{}_{}", rows[row], kProtocolNames[column]), tag))
          cells |= Selection::cell(row, column);
      }
    }
  }
  if (cells != 0) return cells;
  fail(ncclInvalidArgument, "'{}' begins no ALGORITHM_PROTOCOL; the algorithms are {}, or NCCL's {}", tag,
       fmt::join(kAlgorithmNames, ", "), fmt::join(kRows, ", "));
}

}  // namespace

Selection Selection::read(std::string_view text) {
  std::string bare(text);
  std::erase_if(bare, [](unsigned char letter) { return std::isspace(letter) != 0; });
  if (bare.empty()) return {};
  Selection any{0};
  for (const std::string& term : split_list(bare, ",")) {
    const std::vector<std::string> factors = split_list(term, "+");
    uint32_t all = factors.empty() ? read_tag(term) : ~0U;
    for (const std::string_view factor : factors)
      all &= factor.starts_with('^') ? ~read_tag(factor.substr(1)) : read_tag(factor);
    any.cells |= all;
  }
  return any;
}

Parameter parameter_named(std::string_view word) {
  return static_cast<Parameter>(look_up("parameter", kParameterNames, word));
}

Collective collective_named(std::string_view word) {
  return static_cast<Collective>(look_up("collective", kCollectiveNames, word));
}

const char* Steering::source(Decider by, Parameter parameter) {
  if (by == Decider::api) return "weftCommSetSchedule";
  return parameter == Parameter::algorithm ? "NCCL_ALGO" : "NCCL_PROTO";
}

void Steering::set(Decider by, Parameter parameter, std::string_view text, int most_channels) {
  try {
    (by == Decider::api ? api_ : settings_)[static_cast<size_t>(parameter)] =
        read_clauses(by, parameter, text, most_channels);
  } catch (const Error& error) {
    fail(by == Decider::api ? ncclInvalidArgument : ncclInvalidUsage, "{}: {}", source(by, parameter),
         error.what());
  }
}

}  // namespace weft::schedule
