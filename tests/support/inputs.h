// What each rank puts into a call, and what a reduction must make of it.
#pragma once

#include <cstdint>

#include "support/driver.h"

namespace weft::test {

// A well-mixed function of both.
uint64_t mix(uint64_t seed, uint64_t value);

// The rank's factor in kPreMulSum.
inline int factor_of(int rank) { return 1 + rank % 2; }

// One period of block `block` of the rank's input, or of that block reduced over all ranks. The period is a
// prime number of elements, so that data which lands a slice or a slot away does not match.
Bytes input_period(const Call& call, int ranks, int rank, int block);
Bytes reduced_period(const Call& call, int ranks, int block);

}  // namespace weft::test
