#include "check/trial.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "plugin/env.h"

namespace weft::cli::conformance {

Trial::Trial(std::string library, std::string symbol, int rank, Wire wire, LastWords& last_words)
    : library_(std::move(library)),
      symbol_(std::move(symbol)),
      rank_(rank),
      wire_(std::move(wire)),
      last_words_(last_words) {}

void Trial::serve() noexcept {
  for (;;) {
    attempt([&] {
      const Note order = *next_note(Clock::time_point::max());
      time_limit_ = std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(order.value));
      saw("");
      order.kind == Note::Kind::list ? list_tables() : run(order.text);
      doing("");
      send(verdict_);
    });
  }
}

plugin::Library Trial::load() {
  doing("loading the library");
  return plugin::Library::open({library_});
}

void Trial::list_tables() {
  const plugin::Library library = load();
  for (const Suite& suite : suites()) {
    for (const plugin::Table& table : plugin::exported_tables(suite.kind, library)) {
      verdict_.text += symbol_of(suite.kind, table.version) + " ";
    }
  }
}

const plugin::Table& Trial::table() {
  if (table_) return *table_;
  doing("reading the settings");
  if (&suite().kind != &plugin::kEnvKind)
    plugin::open_env();  // As in a job, the plugin sees the settings files.
  for (const plugin::Table& table : plugin::exported_tables(suite().kind, load())) {
    if (symbol_of(suite().kind, table.version) != symbol_) continue;
    doing("reading the table's name");
    name_table(plugin::table_name(table));
    return table_.emplace(table);
  }
  fail(ncclInvalidUsage, "{} does not export {}", library_, symbol_);
}

void Trial::run(std::string_view rule_name) {
  for (const Rule& rule : suite().rules) {
    if (rule.name != rule_name) continue;
    has_peer_ = (rule.staging & kTwoProcesses) != 0;
    return rule.run(*this);
  }
  fail(ncclInvalidUsage, "there is no rule {}", rule_name);
}

void Trial::doing(std::string_view activity) {
  if (std::this_thread::get_id() != main_thread_) return;
  auto& text = last_words_.activity;
  text[activity.copy(text.data(), text.size() - 1)] = '\0';
}

void Trial::send(const Note& note) {
  const std::lock_guard lock(sending_);
  wire_.send(note);
}

std::optional<Note> Trial::next_note(Clock::time_point deadline) {
  for (;; await_any({wire_.fd()})) {
    if (auto note = wire_.receive()) return note;
    if (wire_.fd() < 0) _exit(EXIT_FAILURE);
    if (Clock::now() >= deadline) return std::nullopt;
  }
}

void Trial::tell(std::string word) { send({Note::Kind::word, std::move(word)}); }

std::optional<std::string> Trial::hear_until(Clock::time_point deadline) {
  doing("");
  const auto note = next_note(deadline);
  return note ? std::optional(note->text) : std::nullopt;
}

std::string Trial::trade(std::string word) {
  tell(std::move(word));
  return hear();
}

void Trial::name_table(const std::string& name) { send({Note::Kind::named, name}); }

void Trial::measured(const char* name, double value) { send({Note::Kind::figure, name, value}); }

void Trial::conclude(const Note& verdict) {
  send(verdict);
  for (;;) pause();
}

void Trial::exit() {
  doing("running exit handlers");
  last_words_.ends_on_purpose = true;
  last_words_.wait_status = W_EXITCODE(EXIT_SUCCESS, 0);
  std::exit(EXIT_SUCCESS);
}

void Trial::die() {
  last_words_.ends_on_purpose = true;
  last_words_.wait_status = W_EXITCODE(0, SIGKILL);
  for (;;) std::raise(SIGKILL);
}

}  // namespace weft::cli::conformance
