// What calls into plugins of any kind and version have in common.
#pragma once

#include <mutex>
#include <optional>
#include <string_view>

#include "base/error.h"

namespace weft::plugin {

// What the process knows about one exported table.
struct TableState {
  std::recursive_mutex mutex;    // Held around init and finalize, which plugins do not expect to overlap.
  std::optional<Error> refusal;  // Why the plugin is not to be started again.
  std::optional<std::string> first_name;  // Before any init, which may rename the table.
  bool started = false;                   // An init has succeeded.
  int event_mask = 0;                     // A profiler keeps its address.
};
TableState& table_state(const void* table);

// Throws the plugin's result code, with the warning that it last logged on this thread as the reason.
[[noreturn, gnu::cold]] void fail_call(std::string_view plugin, const char* call, ncclResult_t result);

inline void check_call(std::string_view plugin, const char* call, ncclResult_t result) {
  if (result != ncclSuccess) [[unlikely]] {
    fail_call(plugin, call, result);
  }
}

// For teardown: logs a failure and goes on.
void note_call(std::string_view plugin, const char* call, ncclResult_t result) noexcept;

// For `weft check`: the first failure on this thread that was only logged. Taking it forgets it.
void keep_logged_failure(const Error& error);
std::optional<Error> take_logged_failure();

}  // namespace weft::plugin
