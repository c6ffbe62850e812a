// How messages speak of what was recorded.
#pragma once

#include <string_view>

#include "replay/recording.h"

namespace weft::cli::recorded {

std::string_view function_name(int func);

// "AllReduce(count 100, ncclFloat32, ncclSum)"
std::string describe(const Call& call);

// "communicator 'tensor'"
std::string describe(const Communicator& communicator);

// "call 3", with the number that the library's own messages give it.
std::string describe_place(const Row& row, size_t position);

}  // namespace weft::cli::recorded
