#include "plugin/call.h"

#include <map>

#include <weft/detail/per_process.hpp>
#include "base/log.h"
#include "base/params.h"
#include "base/per_thread.h"
#include "base/thread.h"

namespace weft::plugin {
namespace {

struct LoggedFailure {
  std::optional<Error> first;
};

// Never freed, and only ever added to at its head, so that a fork finds it whole.
struct KnownTable {
  const void* table;
  KnownTable* next;
  TableState state;
};
constinit KnownTable* known_tables = nullptr;

struct TableLocks {
  std::mutex mutex;  // Also for known_tables.
  std::map<const void*, std::recursive_timed_mutex> turns;
};

std::recursive_timed_mutex& turn_of(const void* table) {
  auto& locks = per_process<TableLocks>();
  const std::lock_guard lock(locks.mutex);
  return locks.turns[table];
}

// By the system clock, since ThreadSanitizer does not know the other kind of timed lock.
Turn try_turn(const void* table, std::chrono::milliseconds patience) {
  return {turn_of(table), std::chrono::system_clock::now() + patience};
}

}  // namespace

TableState& table_state(const void* table) {
  const std::lock_guard lock(per_process<TableLocks>().mutex);
  for (KnownTable* known = known_tables; known != nullptr; known = known->next) {
    if (known->table == table) return known->state;
  }
  return (known_tables = new KnownTable{table, known_tables, {}})->state;
}

Turn take_turn(const void* table) { return Turn(turn_of(table)); }

Turn take_turn_to_start(const void* table, std::string_view plugin) {
  const std::chrono::seconds patience(params::kInitTimeout.get());
  Turn turn = try_turn(table, patience);
  if (!turn) {
    fail(ncclTimeout, "plugin {} has been in another communicator's init or finalize for {} s ({})", plugin,
         patience.count(), params::kInitTimeout.name());
  }
  log::take_plugin_warning();  // An earlier warning is no reason for a later failure.
  return turn;
}

struct Finalizer::Duty {
  void run() const noexcept {
    const Turn turn = take_turn(table.address);
    note_call(name, "finalize", finalize(context));
  }

  Table table;
  std::string name;
  std::shared_ptr<const void> kept;
  ncclResult_t (*finalize)(void*) = nullptr;
  void* context = nullptr;
};

Finalizer::Finalizer(const Table& table, std::shared_ptr<const void> kept)
    : duty_(std::make_shared<Duty>(Duty{table, table_name(table), std::move(kept)})) {}

void Finalizer::arm(ncclResult_t (*finalize)(void*), void* context) {
  duty_->finalize = finalize;
  duty_->context = context;
}

Finalizer::~Finalizer() {
  constexpr std::chrono::milliseconds kPatience{100};
  if (duty_->finalize == nullptr) return;
  try {
    if (const Turn turn = try_turn(duty_->table.address, kPatience)) {
      duty_->run();
    } else {
      start_thread("weft-finalize", [duty = duty_] { duty->run(); }).detach();
    }
  } catch (const std::exception&) {  // Without a thread there is only waiting.
    duty_->run();
  }
}

std::optional<std::string> busy_plugin() {
  auto& locks = per_process<TableLocks>();
  const std::lock_guard lock(locks.mutex);
  for (auto& [table, turn] : locks.turns) {
    if (!Turn(turn, std::try_to_lock)) return "the init or finalize of plugin " + table_name(table);
  }
  return std::nullopt;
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
      log::warn("{}", error.what());  // No result carries it to the caller.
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
