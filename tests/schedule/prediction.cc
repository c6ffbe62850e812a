// Prints what the cost model expects of an AllReduce on clusters that nobody has run it on.
#include <fmt/format.h>

#include "schedule/peers.h"
#include "schedule/sites.h"

namespace weft::schedule {
namespace {

constexpr int kRanksOnSocket = 4;
constexpr int kRanksOnMachine = 2 * kRanksOnSocket;

std::string duration(double microseconds) {
  return microseconds < 1000 ? fmt::format("{:.0f} µs", microseconds)
                             : fmt::format("{:.1f} ms", microseconds / 1000);
}

std::string cell(const Fabric& fabric, size_t bytes) {
  const Demand demand{Collective::all_reduce, bytes / sizeof(float), sizeof(float)};
  const Shape shape = choose(fabric, demand);
  size_t links = 0;
  // No rank has more than those of the first two machines, which are the root of a tree and its child.
  for (int rank = 0; rank < 2 * kRanksOnMachine; ++rank)
    links = std::max(links, peers_of(shape, rank).size());
  return fmt::format(
      "{}, {} ({})", duration(estimate_microseconds(fabric, demand, shape)),
      shape.hierarchy != nullptr ? name(shape.across) : fmt::format("flat {}", name(shape.algorithm)), links);
}

void print_table() {
  fmt::print("| Ranks | 8 B | 1 MiB | 16 MiB | 1 GiB |\n|---|---|---|---|---|\n");
  for (const int ranks : {64, 1000, 10'000, 100'000}) {
    const Fabric fabric =
        proof::fabric_of(proof::in_order(ranks / kRanksOnMachine, {kRanksOnSocket, kRanksOnSocket}));
    fmt::print("| {} |", ranks);
    for (const int power : {3, 20, 24, 30}) fmt::print(" {} |", cell(fabric, size_t{1} << power));
    fmt::print("\n");
  }
}

}  // namespace
}  // namespace weft::schedule

int main() { weft::schedule::print_table(); }
