#pragma once

#include "replay/recording.h"

namespace weft::cli::recorded {

// Puts each call in its row, and finds how far each row's parties agree.
void arrange_rows(Job& job);

// What two calls at one place of a row differ in, such as "count". Null if they match.
const char* difference(const Call& a, const Call& b);

// The first party whose AlltoAllv expects other bytes than it is sent, after the one that sends them.
std::optional<std::pair<int, int>> uneven_pair(const Row& row, size_t position);

}  // namespace weft::cli::recorded
