// The operations that can be measured: how each is called, and where its results come from.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <span>
#include <vector>

#include "bench/vocabulary.h"

namespace weft::cli {

// A call as one rank sees it. Here and below, counts and offsets are in elements.
struct Shape {
  int rank = 0;
  int ranks = 1;
  int root = 0;
  size_t count = 0;
};

// A stretch of the output, and the place in the inputs that it copies or reduces.
struct Piece {
  size_t offset = 0;
  size_t count = 0;
  int source_rank = 0;  // Unused in a reduction.
  size_t source_offset = 0;
};

struct Layout {
  size_t input_count = 0;
  std::vector<Piece> output;
  size_t input_in_place = 0;  // Where the input and the output start when they share a buffer.
  size_t output_in_place = 0;
  std::vector<size_t> counts, displacements;  // For alltoallv: the same for sending and receiving.
};

struct Call : Shape {
  const Layout* layout;
  const void* input;
  void* output;
  ncclDataType_t type;
  ncclRedOp_t op;
  ncclComm_t comm;
  void* stream;
};

struct Collective {
  Names names;
  bool moves_data = true;
  bool reduces = false;
  bool rooted = false;
  bool block_per_rank = false;  // The larger buffer holds `count` elements for each rank.
  bool has_in_place = true;
  double (*bus_factor)(double ranks);  // Bus bandwidth over algorithm bandwidth, as nccl-tests defines it.
  Layout (*layout)(const Shape&);
  ncclResult_t (*call)(const Call&);
};

std::span<const Collective> collectives();

}  // namespace weft::cli
