// What calls into plugins of any kind and version have in common.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "plugin/discovery.h"

namespace weft::plugin {

// What the process knows about one exported table. A forked child keeps it, as the plugin keeps its own
// state.
struct TableState {
  std::optional<Error> refusal;           // Why the plugin is not to be started again.
  std::optional<std::string> first_name;  // Before any init, which may rename the table.
  bool started = false;                   // An init has succeeded.
  int event_mask = 0;                     // A profiler keeps its address.
};
TableState& table_state(const void* table);

// Plugins do not expect inits and finalizes to overlap, so each takes the table's turn, which also guards its
// state. This one throws if another call keeps the turn for WEFT_INIT_TIMEOUT.
using Turn = std::unique_lock<std::recursive_timed_mutex>;
Turn take_turn_to_start(const void* table, std::string_view plugin);

// Finalizes a context on destruction, and holds the library and `kept` until then. If another call keeps the
// turn, it leaves that to a thread, so that one communicator's stuck plugin does not hold up another's end.
class Finalizer {
 public:
  // Before the init, so that nothing can fail between that and the finalize.
  Finalizer(const Table& table, std::shared_ptr<const void> kept);
  Finalizer(const Finalizer&) = delete;
  ~Finalizer();

  void arm(ncclResult_t (*finalize)(void*), void* context);  // The function may be null.

 private:
  struct Duty;
  std::shared_ptr<Duty> duty_;
};

// Blocks for as long as it takes.
Turn take_turn(const void* table);

// Such as "the init or finalize of plugin Socket", if some thread is in one.
std::optional<std::string> busy_plugin();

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
