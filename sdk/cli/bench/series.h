// Checked data for the calls of one type and operator.
#pragma once

#include <cstddef>
#include <cstdint>

#include "bench/collective.h"
#include "bench/pattern.h"
#include "bench/workspace.h"

namespace weft::cli {

// The data moves with `round`, so that stale data is wrong data. All ranks of a call give the same.
class Series {
 public:
  // For calls that only move data.
  explicit Series(const Type& type);
  // For one rank's reductions.
  Series(const Type& type, ncclRedOp_t op, int rank, int ranks);

  const Type& type() const { return type_; }

  void write_input(const Workspace& space, Workspace::Bytes input, int rank, size_t round) const;
  uint64_t count_wrong(const Workspace& space, std::byte* output, const Layout& layout, size_t round) const;

 private:
  const Type& type_;
  size_t rank_stride_;
  Pattern input_;
  Pattern result_;
};

// Overwrites what an earlier call left in an output.
void spoil(const Workspace& space, Workspace::Bytes output);

}  // namespace weft::cli
