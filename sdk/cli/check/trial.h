// The inside of a worker: the child process in which rules meet the plugin.
#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/error.h"
#include "base/waiter.h"
#include "check/rule.h"
#include "check/wire.h"

namespace weft::cli::conformance {

// In memory shared with the parent, which reads it once the worker is dead.
struct LastWords {
  std::array<char, 64> activity;
  bool ends_on_purpose;
  int wait_status;  // With which it then does.
};

class Trial {
 public:
  Trial(std::string library, std::string symbol, int rank, Wire wire, LastWords& last_words);

  // Obeys the referee until it is killed.
  [[noreturn]] void serve() noexcept;

  const std::string& library() const { return library_; }
  const Suite& suite() const { return suite_of(symbol_); }
  const plugin::Table& table();
  int rank() const { return rank_; }  // 0, or 1 in the second of two processes.
  bool has_peer() const { return has_peer_; }
  Clock::duration time_limit() const { return time_limit_; }

  // Completes "crashed while ..." and "timed out while ...". Other threads' activities go unrecorded.
  void doing(std::string_view activity);

  // Between the two processes.
  void tell(std::string word = {});
  std::optional<std::string> hear_until(Clock::time_point deadline);
  std::string hear() { return *hear_until(Clock::time_point::max()); }
  std::string trade(std::string word = {});

  // For the report.
  void name_table(const std::string& name);
  void measured(const char* name, double value);
  void saw(std::string text) { verdict_ = {Note::Kind::passed, std::move(text)}; }
  void cannot_try(std::string reason) { verdict_ = {Note::Kind::untried, std::move(reason)}; }

  // A failure is reported from here with nothing unwound, since freeing what a plugin still uses would end
  // in a crash that hides the cause. Any thread may call it.
  template <typename Action>
  void attempt(Action action) noexcept {
    try {
      action();
    } catch (...) {
      conclude({Note::Kind::failed, current_error().what()});
    }
  }

  // Ends the rule and leaves everything as it is.
  [[noreturn]] void conclude(const Note& verdict = {Note::Kind::passed});

  // Each passes the rule if the process ends as it should. The other process then hears a word.
  [[noreturn]] void exit();
  [[noreturn]] void die();

 private:
  void send(const Note& note);
  std::optional<Note> next_note(Clock::time_point deadline);
  plugin::Library load();
  void list_tables();
  void run(std::string_view rule_name);

  std::string library_;
  std::string symbol_;
  int rank_;
  Wire wire_;
  std::mutex sending_;
  LastWords& last_words_;
  std::thread::id main_thread_ = std::this_thread::get_id();
  std::optional<plugin::Table> table_;
  Clock::duration time_limit_{};
  bool has_peer_ = false;
  Note verdict_{};
};

// Fails the rule.
template <typename... Args>
void require(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) fail(ncclInvalidUsage, format, std::forward<Args>(args)...);
}

}  // namespace weft::cli::conformance
