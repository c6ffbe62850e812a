// The vocabulary of schedules. A schedule maps (shape, rank, index) to one step. It does no I/O and knows no
// element type, so an engine can resume it anywhere and a checker can prove it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// On the host, keeps a long schedule out of the loops that run the short ones. A kernel inlines everything.
#if defined(__HIP__) || defined(__CUDACC__)
#define WEFT_APART_ON_HOST
#else
#define WEFT_APART_ON_HOST [[gnu::noinline, gnu::flatten]]
#endif

namespace weft::schedule {

struct Hierarchy;

// The first five are numbered as NCCL's plugin ABIs number them.
enum class Collective : uint8_t {
  broadcast,
  reduce,
  all_gather,
  reduce_scatter,
  all_reduce,
  all_to_all,
  all_to_all_v,
  gather,
  scatter,
  barrier,  // Scheduled as an all-reduce of one element.
  send,
  recv,
};
inline constexpr std::array kCollectiveNames{"Broadcast", "Reduce",   "AllGather", "ReduceScatter",
                                             "AllReduce", "AlltoAll", "AlltoAllv", "Gather",
                                             "Scatter",   "Barrier",  "Send",      "Recv"};

enum class Algorithm : uint8_t { one_shot, two_shot, ring, tree, log_step, hierarchical };
inline constexpr std::array kAlgorithms{Algorithm::one_shot, Algorithm::two_shot, Algorithm::ring,
                                        Algorithm::tree,     Algorithm::log_step, Algorithm::hierarchical};
inline constexpr std::array kAlgorithmNames{"OneShot", "TwoShot", "Ring", "Tree", "LogStep", "Hierarchical"};

// Numbered as NCCL's plugin ABIs number them. The first two are always copied, and LL goes in short messages.
enum class Protocol : uint8_t { ll, ll128, simple };
inline constexpr std::array kProtocols{Protocol::ll, Protocol::ll128, Protocol::simple};
inline constexpr std::array kProtocolNames{"LL", "LL128", "Simple"};

// The most connections that one message is spread over.
inline constexpr int kMostChannels = 8;
// On a GPU a channel is a thread block, which runs the schedule on its own part of the data.
inline constexpr int kMostBlocks = 64;

constexpr const char* name(Collective collective) {
  return kCollectiveNames[static_cast<size_t>(collective)];
}
constexpr const char* name(Algorithm algorithm) { return kAlgorithmNames[static_cast<size_t>(algorithm)]; }
constexpr const char* name(Protocol protocol) { return kProtocolNames[static_cast<size_t>(protocol)]; }

// Its row in NCCL's tables, as NCCL_ALGO_* gives it.
constexpr int nccl_row(Algorithm algorithm) {
  return std::array{2, 4, 1, 0, 6, 5}[static_cast<size_t>(algorithm)];
}

// Whether settings and tuners have a say in its schedule.
constexpr bool is_steerable(Collective collective) { return collective <= Collective::all_reduce; }
inline constexpr size_t kSteerableCollectives = 5;

constexpr bool reduces(Collective collective) {
  using enum Collective;
  return collective == all_reduce || collective == reduce || collective == reduce_scatter ||
         collective == barrier;
}

// Whether one of its buffers has a block for each rank, and the other a single one.
constexpr bool has_blocks(Collective collective) {
  return collective == Collective::all_gather || collective == Collective::reduce_scatter;
}

constexpr bool is_one_way(Collective collective) {
  return collective == Collective::broadcast || collective == Collective::reduce;
}

constexpr bool is_point_to_point(Collective collective) {
  return collective == Collective::send || collective == Collective::recv;
}

// Messages that every link can hold in each direction. No schedule deadlocks with this many.
inline constexpr int kLinkDepth = 4;

// A step's scratch lies within this many slices.
inline constexpr size_t kScratchSlices = 3;

// One rank's side of an AlltoAllv with one peer, in elements.
struct UnevenBlock {
  size_t send_count, send_offset, recv_count, recv_offset;
};

// Sizes are in elements. All ranks hold the same values, but for `in_place` and `uneven`.
struct Shape {
  Collective collective = Collective::all_reduce;
  Algorithm algorithm = Algorithm::one_shot;
  Protocol protocol = Protocol::simple;  // This and the next are for the links; no schedule reads them.
  uint8_t channels = 1;
  int ranks = 1;
  int root = 0;      // For Send and Recv, the peer.
  size_t count = 0;  // Per rank where a buffer has a block for each rank. For AlltoAllv, this rank's largest.
  size_t slice = 1;  // The most that one message holds.
  size_t grain = 1;  // A buffer is shared out among ranks in multiples of this, which divides `slice`.
  bool in_place = false;
  Algorithm across = Algorithm::ring;    // This and the next are for a hierarchical schedule: the flat one
  const Hierarchy* hierarchy = nullptr;  // among its machines, and who is on which.
  const UnevenBlock* uneven = nullptr;   // For AlltoAllv, one for each rank.

  bool operator==(const Shape&) const = default;
};

// A rank runs every phase of round 0, then of round 1, and so on.
struct Index {
  size_t round = 0;
  int phase = 0;
};

struct Extent {
  size_t rounds = 0;
  int phases = 0;
};

// `count` consecutive ranks from `first`, wrapping around. A rank never sends to itself: where it is among
// the senders of a step, that is the position of its own operand in the fold.
struct Peers {
  int first = 0;
  int count = 0;
};

enum class Buffer : uint8_t { none, input, output, scratch };

struct Place {
  Buffer buffer = Buffer::none;
  size_t offset = 0;

  constexpr explicit operator bool() const { return buffer != Buffer::none; }
};

enum class Content : uint8_t {
  raw,      // One rank's input, untouched.
  partial,  // Some ranks' contributions, folded.
  final,    // What the collective delivers.
};

// Takes one message from each of `from` and the local `source`, folds them in that order if there are several
// (the source first, unless `from` gives it a position), writes the result to `target` and sends it to `to`.
// It runs once all its messages have come and all its links have room. A step without operands is idle.
struct Step {
  size_t count = 0;
  Peers from;
  Place source;
  Place target;
  Peers to;
  Content result = Content::raw;
  // The local copy of the result (the target, or else the source) is not written again before the receivers
  // have read it, so they may read it in place.
  bool stable = false;
};

constexpr Peers only(int rank) { return {rank, 1}; }
constexpr Peers everyone(const Shape& shape) { return {0, shape.ranks}; }
constexpr Place input(size_t offset) { return {Buffer::input, offset}; }
constexpr Place output(size_t offset) { return {Buffer::output, offset}; }
constexpr Place scratch(size_t offset) { return {Buffer::scratch, offset}; }

// For a rank in [-ranks, 2 * ranks); cheaper than a division.
constexpr int wrap(int rank, int ranks) {
  return rank < 0 ? rank + ranks : rank >= ranks ? rank - ranks : rank;
}

constexpr size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

// How many pieces of `size` cover `count`; at least one.
constexpr size_t pieces(size_t count, size_t size) { return count <= size ? 1 : (count - 1) / size + 1; }

struct Range {
  size_t offset = 0;
  size_t count = 0;
};

// Piece `i` of [0, count) cut into pieces of `size`; empty past the end.
constexpr Range piece(size_t count, size_t size, size_t i) {
  const size_t offset = smaller(i * size, count);
  return {offset, smaller(size, count - offset)};
}

// The piece that a round moves. Rounds run from a buffer's end to its start: the caller has just written the
// end, which is still in the cache, and will first read the start.
constexpr Range piece_of_round(size_t count, size_t size, size_t round) {
  const size_t rounds = pieces(count, size);
  return piece(count, size, round < rounds ? rounds - 1 - round : round);
}

// One of so many even shares of [0, count), in multiples of `grain`. The last ones may be short or empty.
constexpr Range share(size_t count, size_t grain, int owners, int owner) {
  return piece(count, pieces(count, grain * owners) * grain, owner);
}

// A round of a two-shot or ring reduction covers one slice for each rank. A short round is shared out
// evenly.
constexpr size_t shared_out_rounds(const Shape& shape) {
  return pieces(shape.count, shape.slice * shape.ranks);
}

constexpr Range share_of(const Shape& shape, size_t round, int owner) {
  const Range whole = piece_of_round(shape.count, shape.slice * shape.ranks, round);
  const Range part = share(whole.count, shape.grain, shape.ranks, owner);
  return {whole.offset + part.offset, part.count};
}

}  // namespace weft::schedule
