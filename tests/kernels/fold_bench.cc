// Times the kernels on one core, with data that stays in its caches. Prints gigabytes of output a second.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>
#include <vector>

#include "host/kernels/fold.h"
#include "kernels/reference.h"

namespace weft::host {
namespace {

constexpr size_t kTileBytes = 8192;
constexpr size_t kMostSources = 8;

struct alignas(64) Tile {
  std::byte bytes[kTileBytes + 192];  // The padding spreads tiles over the cache's sets.
};

struct Column {
  const char* title;
  Combine combine;
  uint8_t sources;
  uint32_t divisor = 1;
};

constexpr Column kColumns[] = {
    {"sum 2", Combine::sum, 2},
    {"sum 3", Combine::sum, 3},
    {"sum 8", Combine::sum, kMostSources},
    {"avg 2", Combine::sum, 2, 2},
    {"prod 2", Combine::product, 2},
    {"max 2", Combine::max, 2},
    {"scaled 2", Combine::scaled_sum, 2},
};

// The best of many short rounds, which other programs are unlikely to disturb all.
double nanoseconds(FoldKernel kernel, const Fold& fold) {
  constexpr int kCalls = 100;
  std::chrono::duration<double, std::nano> best = std::chrono::hours(1);
  for (int round = 0; round < 100; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < kCalls; ++call) kernel(fold);
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count() / kCalls;
}

void print_row(ncclDataType_t type) {
  const size_t bytes = kElementTypes[type].bytes;
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal;
  std::vector<Tile> tiles(kMostSources + 1);
  std::vector<const std::byte*> sources;
  for (Tile& tile : tiles) {
    for (size_t at = 0; at < kTileBytes; at += bytes) {
      const uint64_t element = reference::is_float(type) ? reference::encode(type, normal(random)) : random();
      std::memcpy(tile.bytes + at, &element, bytes);
    }
    sources.push_back(tile.bytes);
  }
  const std::vector<Scalar> scales(kMostSources, scalar_from_element(type, sources[0]));
  std::byte* out = tiles.back().bytes;

  fmt::print("{:15}", kElementTypes[type].name);
  for (const Column& column : kColumns) {
    const Fold fold{
        {sources.data(), column.sources}, scales.data(), out, 0, kTileBytes / bytes, column.divisor};
    fmt::print("{:10.1f}", kTileBytes / nanoseconds(fold_kernel(type, column.combine), fold));
  }
  const Fold tiny{{sources.data(), 2}, nullptr, out, 0, 8 / bytes};
  fmt::print("{:14.1f} ns\n", nanoseconds(fold_kernel(type, Combine::sum), tiny));
}

}  // namespace
}  // namespace weft::host

int main() {
  fmt::print("{:15}", weft::host::kernel_target());
  for (const auto& column : weft::host::kColumns) fmt::print("{:>10}", column.title);
  fmt::print("{:>17}\n", "sum 2, 8 bytes");
  for (int type = 0; type < ncclNumTypes; ++type) weft::host::print_row(static_cast<ncclDataType_t>(type));
}
