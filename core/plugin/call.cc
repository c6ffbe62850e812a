#include "plugin/call.h"

#include <map>

#include "base/log.h"
#include "base/per_process.h"
#include "base/per_thread.h"

namespace weft::plugin {
namespace {

struct LoggedFailure {
  std::optional<Error> first;
};

}  // namespace

TableState& table_state(const void* table) {
  struct States {
    std::mutex mutex;
    std::map<const void*, TableState> by_table;
  };
  auto& states = per_process<States>();
  const std::lock_guard lock(states.mutex);
  return states.by_table[table];
}

void fail_call(std::string_view plugin, const char* call, ncclResult_t result) {
  const std::string warning = log::take_plugin_warning();
  const int code = result;
  // "In progress" would leave the program waiting, and it cannot know a code that the API lacks.
  const bool passable = code > ncclSuccess && code < ncclNumResults && code != ncclInProgress;
  fail(passable ? result : ncclInternalError, "plugin {}: {} failed with code {}{}{}", plugin, call, code,
       warning.empty() ? "" : ": ", warning);
}

void note_call(std::string_view plugin, const char* call, ncclResult_t result) noexcept {
  try {
    try {
      check_call(plugin, call, result);
    } catch (const Error& error) {
      log::write(log::Level::error, NCCL_ALL, error.what());
      keep_logged_failure(error);
    }
  } catch (const std::exception&) {  // Out of memory, which must not stop the teardown either.
  }
}

void keep_logged_failure(const Error& error) {
  if (auto& first = per_thread<LoggedFailure>().first; !first) first = error;
}

std::optional<Error> take_logged_failure() { return std::exchange(per_thread<LoggedFailure>().first, {}); }

}  // namespace weft::plugin
