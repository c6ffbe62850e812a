// Every rank sends straight to whoever needs its data: one hop, and folds in rank order.
#pragma once

#include "schedule/step.h"

namespace weft::schedule::one_shot {

constexpr Step send(Range part, size_t block, Peers to, bool stable = true) {
  return {.count = part.count, .source = input(block + part.offset), .to = to, .stable = stable};
}

constexpr Step receive(Range part, size_t block, int from) {
  return {.count = part.count,
          .from = only(from),
          .target = output(block + part.offset),
          .result = Content::final};
}

constexpr Step keep(Range part, size_t input_block, size_t output_block) {
  return {.count = part.count,
          .source = input(input_block + part.offset),
          .target = output(output_block + part.offset),
          .result = Content::final};
}

constexpr Step fold(const Shape& shape, Range part, size_t input_block) {
  Step step = keep(part, input_block, 0);
  step.from = everyone(shape);
  return step;
}

// Phases [0, n-1) send to the ranks ahead, phase n-1 is local, and the rest receive from the ranks behind.
// Starting next to oneself spreads the load over the receivers.
constexpr Step all_to_all(const Shape& shape, int rank, Index at) {
  const int n = shape.ranks;
  const bool sending = at.phase < n - 1;
  const int peer = wrap(sending ? rank + 1 + at.phase : rank + n - 1 - at.phase, n);
  const UnevenBlock block =
      shape.uneven != nullptr ? shape.uneven[peer]
                              : UnevenBlock{shape.count, peer * shape.count, shape.count, peer * shape.count};
  const Range part = piece_of_round(sending ? block.send_count : block.recv_count, shape.slice, at.round);
  // An empty block still gets one message, which shows a peer that expected more.
  if (part.count == 0 && at.round > 0) return {};
  if (sending) return send(part, block.send_offset, only(peer));
  return peer == rank ? keep(part, block.send_offset, block.recv_offset)
                      : receive(part, block.recv_offset, peer);
}

constexpr Step transfer(const Shape& shape, Index at) {
  const Range part = piece_of_round(shape.count, shape.slice, at.round);
  return shape.collective == Collective::send ? send(part, 0, only(shape.root))
                                              : receive(part, 0, shape.root);
}

constexpr Extent extent(const Shape& shape, int rank) {
  using enum Collective;
  const int n = shape.ranks;
  const size_t rounds = pieces(shape.count, shape.slice);
  switch (shape.collective) {
    case all_reduce:
    case barrier:
      return {rounds, 2};
    case broadcast:
      return {rounds, rank == shape.root && !shape.in_place ? 2 : 1};
    case all_gather:
      return {rounds, n + 1};
    case reduce_scatter:
      return {rounds, n};
    case all_to_all:
    case all_to_all_v:
      return {rounds, 2 * n - 1};
    case gather:
    case scatter:
      return {rounds, rank == shape.root ? n : 1};
    default:
      return {rounds, 1};
  }
}

constexpr Step step(const Shape& shape, int rank, Index at) {
  const int n = shape.ranks;
  const bool is_root = rank == shape.root;
  const Range part = piece_of_round(shape.count, shape.slice, at.round);
  const auto block = [&](int owner) { return owner * shape.count; };
  const auto ahead = [&] { return wrap(rank + 1 + at.phase, n); };  // Ends at the rank itself.
  switch (shape.collective) {
    case Collective::all_reduce:
    case Collective::barrier:
      return at.phase == 0 ? send(part, 0, everyone(shape), !shape.in_place) : fold(shape, part, 0);
    case Collective::reduce:
      return is_root ? fold(shape, part, 0) : send(part, 0, only(shape.root));
    case Collective::broadcast:
      if (!is_root) return receive(part, 0, shape.root);
      return at.phase == 0 ? send(part, 0, everyone(shape)) : keep(part, 0, 0);
    case Collective::all_gather: {
      if (at.phase == 0) return send(part, 0, everyone(shape));
      const int peer = wrap(rank + 1 - at.phase, n);
      return peer == rank ? keep(part, 0, block(rank)) : receive(part, block(peer), peer);
    }
    case Collective::reduce_scatter:
      return ahead() == rank ? fold(shape, part, block(rank)) : send(part, block(ahead()), only(ahead()));
    case Collective::gather:
      if (!is_root) return send(part, 0, only(shape.root));
      return ahead() == rank ? keep(part, 0, block(rank)) : receive(part, block(ahead()), ahead());
    case Collective::scatter:
      if (!is_root) return receive(part, 0, shape.root);
      return ahead() == rank ? keep(part, block(rank), 0) : send(part, block(ahead()), only(ahead()));
    case Collective::all_to_all:
    case Collective::all_to_all_v:
      return all_to_all(shape, rank, at);
    case Collective::send:
    case Collective::recv:
      return transfer(shape, at);
  }
  return {};
}

}  // namespace weft::schedule::one_shot
