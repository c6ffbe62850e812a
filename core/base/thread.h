#pragma once

#include <functional>
#include <thread>

namespace weft {

// Starts a named thread that takes none of the program's signals and lets no exception out.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace weft
