#include "bench/collective.h"

#include <weft.h>

namespace weft::cli {
namespace {

double once(double /*ranks*/) { return 1; }
double all_but_own_block(double ranks) { return (ranks - 1) / ranks; }
double there_and_back(double ranks) { return 2 * all_but_own_block(ranks); }

int previous_rank(const Shape& s) { return (s.rank + s.ranks - 1) % s.ranks; }

Layout copy_of(int source, const Shape& s) {
  return {.input_count = s.count, .output = {{0, s.count, source, 0}}};
}

Layout at_root_only(Layout layout, const Shape& s) {
  if (s.rank != s.root) layout.output.clear();
  return layout;
}

Layout gathered(const Shape& s) {
  Layout layout{.input_count = s.count, .input_in_place = s.rank * s.count};
  for (int peer = 0; peer < s.ranks; ++peer) layout.output.push_back({peer * s.count, s.count, peer, 0});
  return layout;
}

Layout scattered(const Shape& s) {
  const size_t own = s.rank * s.count;
  return {.input_count = s.ranks * s.count, .output = {{0, s.count, s.root, own}}, .output_in_place = own};
}

Layout exchanged(const Shape& s) {
  Layout layout{.input_count = s.ranks * s.count};
  for (int peer = 0; peer < s.ranks; ++peer) {
    layout.output.push_back({peer * s.count, s.count, peer, s.rank * s.count});
  }
  return layout;
}

// Blocks are half and one and a half times `count` in turn, so that every rank's add up to the same.
Layout exchanged_unevenly(const Shape& s) {
  const auto between = [&](int a, int b) {
    const int turn = (a + b) % s.ranks;
    if (turn % 2 == 1) return s.count + s.count / 2;
    return turn + 1 < s.ranks ? s.count - s.count / 2 : s.count;
  };
  Layout layout;
  for (int peer = 0; peer < s.ranks; ++peer) {
    const size_t count = between(s.rank, peer);
    size_t at_peer = 0;
    for (int earlier = 0; earlier < s.rank; ++earlier) at_peer += between(peer, earlier);
    layout.output.push_back({layout.input_count, count, peer, at_peer});
    layout.counts.push_back(count);
    layout.displacements.push_back(layout.input_count);
    layout.input_count += count;
  }
  return layout;
}

ncclResult_t call_alltoallv(const Call& c) {
  const size_t* counts = c.layout->counts.data();
  const size_t* places = c.layout->displacements.data();
  return ncclAlltoAllv(c.input, counts, places, c.output, counts, places, c.type, c.comm, c.stream);
}

ncclResult_t pass_round_the_ring(const Call& c) {
  for (const ncclResult_t result :
       {ncclGroupStart(), ncclSend(c.input, c.count, c.type, (c.rank + 1) % c.ranks, c.comm, c.stream),
        ncclRecv(c.output, c.count, c.type, previous_rank(c), c.comm, c.stream), ncclGroupEnd()}) {
    if (result != ncclSuccess) return result;
  }
  return ncclSuccess;
}

// clang-format off
constexpr Collective kCollectives[] = {
    {.names = {"all_reduce"}, .reduces = true, .bus_factor = there_and_back,
     .layout = [](const Shape& s) { return copy_of(0, s); },
     .call = [](const Call& c) {
       return ncclAllReduce(c.input, c.output, c.count, c.type, c.op, c.comm, c.stream);
     }},
    {.names = {"reduce"}, .reduces = true, .rooted = true, .bus_factor = once,
     .layout = [](const Shape& s) { return at_root_only(copy_of(0, s), s); },
     .call = [](const Call& c) {
       return ncclReduce(c.input, c.output, c.count, c.type, c.op, c.root, c.comm, c.stream);
     }},
    {.names = {"broadcast", "bcast"}, .rooted = true, .bus_factor = once,
     .layout = [](const Shape& s) { return copy_of(s.root, s); },
     .call = [](const Call& c) {
       return ncclBroadcast(c.input, c.output, c.count, c.type, c.root, c.comm, c.stream);
     }},
    {.names = {"all_gather"}, .block_per_rank = true, .bus_factor = all_but_own_block,
     .layout = gathered,
     .call = [](const Call& c) { return ncclAllGather(c.input, c.output, c.count, c.type, c.comm, c.stream); }},
    {.names = {"reduce_scatter"}, .reduces = true, .block_per_rank = true, .bus_factor = all_but_own_block,
     .layout = scattered,
     .call = [](const Call& c) {
       return ncclReduceScatter(c.input, c.output, c.count, c.type, c.op, c.comm, c.stream);
     }},
    {.names = {"alltoall"}, .block_per_rank = true, .bus_factor = all_but_own_block,
     .layout = exchanged,
     .call = [](const Call& c) { return ncclAlltoAll(c.input, c.output, c.count, c.type, c.comm, c.stream); }},
    {.names = {"alltoallv"}, .block_per_rank = true, .has_in_place = false, .bus_factor = all_but_own_block,
     .layout = exchanged_unevenly,
     .call = call_alltoallv},
    {.names = {"gather"}, .rooted = true, .block_per_rank = true, .bus_factor = all_but_own_block,
     .layout = [](const Shape& s) { return at_root_only(gathered(s), s); },
     .call = [](const Call& c) {
       return ncclGather(c.input, c.output, c.count, c.type, c.root, c.comm, c.stream);
     }},
    {.names = {"scatter"}, .rooted = true, .block_per_rank = true, .bus_factor = all_but_own_block,
     .layout = scattered,
     .call = [](const Call& c) {
       return ncclScatter(c.input, c.output, c.count, c.type, c.root, c.comm, c.stream);
     }},
    {.names = {"sendrecv"}, .has_in_place = false, .bus_factor = once,
     .layout = [](const Shape& s) { return copy_of(previous_rank(s), s); },
     .call = pass_round_the_ring},
    {.names = {"barrier"}, .moves_data = false, .has_in_place = false, .bus_factor = once,
     .layout = [](const Shape&) { return Layout{}; },
     .call = [](const Call& c) { return weftBarrier(c.comm, c.stream); }},
};
// clang-format on

}  // namespace

std::span<const Collective> collectives() { return kCollectives; }

}  // namespace weft::cli
