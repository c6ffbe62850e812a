#include "bench/series.h"

#include <cstring>

namespace weft::cli {

// Ranks that only move data read one pattern, this far apart.
constexpr size_t kRankStride = 1021;

Series::Series(const Type& type)
    : type_(type), rank_stride_(kRankStride), input_(Pattern::noise(type)), result_(input_) {}

Series::Series(const Type& type, ncclRedOp_t op, int rank, int ranks)
    : type_(type),
      rank_stride_(0),
      input_(Pattern::contribution(type, op, rank, ranks)),
      result_(Pattern::reduction(type, op, ranks)) {}

void Series::write_input(const Workspace& space, Workspace::Bytes input, int rank, size_t round) const {
  const size_t first = round + rank * rank_stride_;
  space.write(input,
              [&](Workspace::Bytes part, size_t at) { input_.write(part, first + at / type_.bytes()); });
}

uint64_t Series::count_wrong(const Workspace& space, std::byte* output, const Layout& layout,
                             size_t round) const {
  const size_t width = type_.bytes();
  uint64_t wrong = 0;
  for (const Piece& piece : layout.output) {
    const size_t first = round + piece.source_rank * rank_stride_ + piece.source_offset;
    space.read({output + piece.offset * width, piece.count * width}, [&](Workspace::Bytes part, size_t at) {
      wrong += result_.count_wrong(part, first + at / width);
    });
  }
  return wrong;
}

void spoil(const Workspace& space, Workspace::Bytes output) {
  space.write(output, [](Workspace::Bytes part, size_t) { std::memset(part.data(), 0xff, part.size()); });
}

}  // namespace weft::cli
