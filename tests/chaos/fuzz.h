// Feeds the library, through its API and its sockets, what a broken peer might. The input scripts that peer:
// it says well-formed things, and damages them. Any outcome will do but a crash, a hang or a leak.
#pragma once

#include <cstdint>
#include <span>

namespace weft::test::fuzz {

// Moves the process to a network of its own, since the library dials addresses that it is sent. It must have
// become root of a namespace.
void prepare();

void try_input(std::span<const uint8_t> input);

}  // namespace weft::test::fuzz
