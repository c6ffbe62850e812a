#pragma once

#include <span>

#include "host/operation.h"

namespace weft::host {

// The program's say in how long this thread's operations wait: weftSetWaitCallback.
void set_wait_callback(int (*has_waited_enough)(void*), void* user_data);

// Advances issued operations together, on this thread, until all have ended; then throws the first one's
// error.
void run_to_end(std::span<Operation> operations);

}  // namespace weft::host
