#pragma once

namespace weft::cli {

// `weft info`: what this build finds on this machine.
void print_info();

}  // namespace weft::cli
