// Cutting a line into cells, and what one cell says.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "row.h"

namespace weft::table {

// A value's name in NCCL's format comes first. The others are taken too.
using Names = std::array<std::string_view, 4>;

// In the order of sdk::Func, sdk::Algo and sdk::Proto.
inline constexpr auto kFuncs = std::to_array<Names>(
    {{"broadcast", "bcast"}, {"reduce"}, {"allgather"}, {"reducescatter"}, {"allreduce"}});
inline constexpr auto kAlgos = std::to_array<Names>({{"tree"},
                                                     {"ring"},
                                                     {"collnet_direct", "OneShot"},
                                                     {"collnet_chain"},
                                                     {"nvls", "TwoShot"},
                                                     {"nvls_tree", "Hierarchical"},
                                                     {"pat", "LogStep"}});
inline constexpr auto kProtos = std::to_array<Names>({{"ll"}, {"ll128"}, {"simple"}});

inline std::string name(sdk::Func func) { return std::string(kFuncs[static_cast<size_t>(func)][0]); }

// Such as "ring/simple".
std::string choice_of(const Row& row);

// Letter case, blanks, `_` and `-` do not matter.
std::optional<size_t> find_name(std::span<const Names> names, std::string_view cell);

using Cells = std::vector<std::string>;

// Without quotes, surrounding blanks or a comment. None if the line has nothing else.
Cells split(const std::string& line);

// How many are numbers, collectives, algorithms or protocols.
size_t count_values(const Cells& cells);

// Its text goes on from the cell's, as in "is negative".
struct BadCell : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// These throw BadCell.
size_t read_name(std::span<const Names> names, std::string_view cell);
size_t read_size(std::string_view cell);
size_t read_size_or_no_limit(std::string_view cell);
int read_number_or_any(std::string_view cell);
int read_flag_or_any(std::string_view cell);

}  // namespace weft::table
