// Threads of the process for module calls that take long. They exist only while they have tasks, and nobody
// waits for their end.
#pragma once

#include <functional>

namespace weft::gpu {

// A release may wait for a kernel that waits for a link's set-up, so each has its own thread.
enum class Chore { set_up, release };

// Tasks begin in order. Each is run until it returns true, and must not throw.
void in_background(Chore chore, std::function<bool()> task);

}  // namespace weft::gpu
