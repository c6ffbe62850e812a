#pragma once

#include <span>

#include "host/operation.h"

namespace weft::host {

// Advances issued operations together, on this thread, until all have ended; then throws the first one's
// error.
void run_to_end(std::span<Operation> operations);

}  // namespace weft::host
