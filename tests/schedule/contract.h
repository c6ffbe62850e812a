// What the NCCL API promises for a call, stated without reference to any schedule.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "schedule/checker.h"
#include "schedule/fault.h"
#include "schedule/value.h"

namespace weft::schedule::proof {

// One rank's buffers, in elements. A buffer that may be null has size 0.
struct Layout {
  size_t input_size = 0;
  size_t output_size = 0;
  bool aliased = false;  // Both lie in one allocation, at these offsets.
  size_t input_offset = 0;
  size_t output_offset = 0;
};

inline Layout layout_of(const Shape& shape, int rank) {
  using enum Collective;
  const size_t one = shape.count;
  const size_t all = one * shape.ranks;
  const bool is_root = rank == shape.root;
  const auto sized = [&](size_t in, size_t out) {
    if (!shape.in_place || in == 0 || out == 0) return Layout{in, out};
    return Layout{in, out, true, in < out ? rank * one : 0, out < in ? rank * one : 0};
  };
  switch (shape.collective) {
    case all_reduce:
    case barrier:
      return sized(one, one);
    case broadcast:
      return sized(is_root ? one : 0, one);
    case reduce:
      return sized(one, is_root ? one : 0);
    case all_gather:
      return sized(one, all);
    case reduce_scatter:
      return sized(all, one);
    case gather:
      return sized(one, is_root ? all : 0);
    case scatter:
      return sized(is_root ? all : 0, one);
    case send:
      return {one, 0};
    case recv:
      return {0, one};
    case all_to_all:
      return {all, all};
    case all_to_all_v:
      break;
  }
  Layout layout;
  for (const UnevenBlock& block : std::span(shape.uneven, shape.ranks)) {
    if (block.send_count > 0) {
      layout.input_size = std::max(layout.input_size, block.send_offset + block.send_count);
    }
    if (block.recv_count > 0) {
      layout.output_size = std::max(layout.output_size, block.recv_offset + block.recv_count);
    }
  }
  return layout;
}

class Contract {
 public:
  explicit Contract(const Call& call) : call_(call) {
    for (int rank = 0; rank < call[0].ranks; ++rank) {
      layouts_.push_back(layout_of(call[rank], rank));
      stride_ = std::max(stride_, layouts_.back().input_size);
    }
  }

  const Layout& layout(int rank) const { return layouts_[rank]; }

  Run input_of(int rank, Range range) const {
    return {range.count, rank * stride_ + range.offset, kUnfolded};
  }

  // Whose input an unfolded run starts in, and which of its elements any run starts with.
  int owner(const Run& run) const { return static_cast<int>(run.origin / stride_); }
  size_t element(const Run& run) const { return run.origin % stride_; }
  size_t elements_left(const Run& run) const { return stride_ - element(run); }

  // Rejects a value that does not belong at this offset of the rank's output.
  void require_delivered(int rank, size_t offset, const Value& value) const {
    for (const Run& run : value) {
      for (size_t done = 0; done < run.count;) {
        const Run due = expected(rank, offset + done);
        const Run held = run.part(done, due.count);
        if (!satisfies(held, due)) {
          reject("output[{}] holds {} instead of {}", offset + done, describe(held), describe(due));
        }
        done += held.count;
      }
      offset += run.count;
    }
  }

 private:
  // A final fold is known to hold every rank once, so any will do.
  static constexpr Expression kAnyFold = 0;

  static bool satisfies(const Run& held, const Run& due) {
    if (held.expression == kUnwritten || due.expression == kUnwritten) {
      return held.expression == due.expression;
    }
    return held.origin == due.origin && held.content == due.content;
  }

  std::string describe(const Run& run) const {
    if (run.expression == kUnwritten) return "nothing";
    if (run.expression == kUnfolded) return fmt::format("input[{}] of rank {}", element(run), owner(run));
    return fmt::format("{} of input[{}]", run.content == Content::final ? "the result" : "a partial result",
                       run.origin);
  }

  // The output from the offset to the end of its block.
  Run expected(int rank, size_t offset) const {
    using enum Collective;
    const Shape& shape = call_[rank];
    if (shape.collective == all_to_all_v) return expected_uneven(rank, offset);
    const auto block = static_cast<int>(offset / shape.count);
    const Range rest{offset % shape.count, shape.count - offset % shape.count};
    const Range own{rank * shape.count + rest.offset, rest.count};
    switch (shape.collective) {
      case broadcast:
      case recv:
        return input_of(shape.root, rest);
      case all_gather:
      case gather:
        return input_of(block, rest);
      case scatter:
        return input_of(shape.root, own);
      case all_to_all:
        return input_of(block, own);
      case reduce_scatter:
        return {own.count, own.offset, kAnyFold, Content::final};
      default:
        return {rest.count, rest.offset, kAnyFold, Content::final};
    }
  }

  Run expected_uneven(int rank, size_t offset) const {
    Run gap{.count = layouts_[rank].output_size - offset};
    for (int peer = 0; peer < call_[rank].ranks; ++peer) {
      const UnevenBlock& block = call_[rank].uneven[peer];
      if (block.recv_offset > offset) {
        gap.count = std::min(gap.count, block.recv_offset - offset);
      } else if (const size_t done = offset - block.recv_offset; done < block.recv_count) {
        return input_of(peer, {call_[peer].uneven[rank].send_offset + done, block.recv_count - done});
      }
    }
    return gap;
  }

  const Call& call_;
  std::vector<Layout> layouts_;
  size_t stride_ = 1;  // The longest input.
};

}  // namespace weft::schedule::proof
