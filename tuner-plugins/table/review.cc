#include "review.h"

#include <algorithm>

#include "cells.h"

namespace weft::table {
namespace {

// In Weft or in NCCL, since a site may have one table for both.
bool serves(sdk::Algo algo, sdk::Func func) {
  const bool has_blocks = func == sdk::Func::all_gather || func == sdk::Func::reduce_scatter;
  switch (algo) {
    case sdk::Algo::tree:
      return !has_blocks;
    case sdk::Algo::collnet_chain:
      return func == sdk::Func::all_reduce;
    case sdk::Algo::nvls:
      return func != sdk::Func::broadcast;
    case sdk::Algo::pat:
      return has_blocks || func == sdk::Func::all_reduce;
    default:
      return true;
  }
}

// Empty if it can match.
std::string why_never(const Row& row) {
  if (row.max_bytes == 0) return "an empty call asks no tuner";
  if (row.machines == 0) return "nNodes is 0; -1 stands for any";
  if (row.ranks == 0) return "nRanks is 0; -1 stands for any";
  if (row.ranks == 1) return "a communicator of one rank asks no tuner";
  if (row.ranks != kAny && row.machines > row.ranks) return "nNodes is above nRanks";
  if (row.pipelined_calls == 0) return "numPipeOps is 0; -1 stands for any";
  if (row.registered > 1) return "regBuff is neither 0, 1 nor -1";
  if (!serves(row.algo, row.func)) return choice_of(row) + " does not run " + name(row.func);
  return "";
}

bool admits_all_of(const Row& wide, const Row& narrow) {
  return wide.func == narrow.func && admits(wide.machines, narrow.machines) &&
         admits(wide.ranks, narrow.ranks) && admits(wide.pipelined_calls, narrow.pipelined_calls) &&
         admits(wide.registered, narrow.registered);
}

// The earlier rows that between them take all of a row's calls, or none. `earlier` is in order of min_bytes.
std::vector<const Row*> hiding(const std::vector<const Row*>& earlier, const Row& row) {
  std::vector<const Row*> found;
  size_t uncovered = row.min_bytes;
  for (const Row* other : earlier) {
    if (other->min_bytes > uncovered) break;
    if (other->max_bytes < uncovered || !admits_all_of(*other, row)) continue;
    if (other->min_bytes <= row.min_bytes) found.clear();
    found.push_back(other);
    if (other->max_bytes >= row.max_bytes) return found;
    uncovered = other->max_bytes + 1;
  }
  return {};
}

std::string describe_hiding(const std::vector<const Row*>& others) {
  const std::string first = "line " + std::to_string(others.front()->line);
  const size_t more = others.size() - 1;
  return (more == 0 ? first + " takes" : first + " and " + std::to_string(more) + " more take") +
         " all its calls first, wherever " + (more == 0 ? choice_of(*others.front()) : "their choices") +
         " can run";
}

}  // namespace

std::vector<Remark> review(const std::vector<Row>& rows) {
  std::vector<Remark> remarks;
  std::vector<const Row*> earlier;
  for (const Row& row : rows) {
    std::string reason = why_never(row);
    if (reason.empty()) {
      if (const auto others = hiding(earlier, row); !others.empty()) reason = describe_hiding(others);
    }
    if (reason.empty()) {
      const auto starts_later = [&](const Row* other) { return other->min_bytes > row.min_bytes; };
      earlier.insert(std::find_if(earlier.begin(), earlier.end(), starts_later), &row);
    } else {
      remarks.push_back({row.line, "the row can never match: " + reason});
    }
  }
  return remarks;
}

}  // namespace weft::table
