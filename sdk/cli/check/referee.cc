#include "check/referee.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <sstream>

namespace weft::cli::conformance {

std::vector<std::string> Referee::list_tables() {
  start_workers("");
  const Verdict verdict = conduct({Note::Kind::list}, 1);
  if (verdict.result != Verdict::Result::passed) throw Error(ncclInvalidArgument, verdict.text);
  std::istringstream symbols(verdict.text);
  return {std::istream_iterator<std::string>(symbols), {}};
}

Verdict Referee::judge(const std::string& symbol, const Rule& rule) {
  if (symbol_ != symbol || (rule.staging & kInWeft) != 0) start_workers(symbol);
  const Note order{Note::Kind::run, std::string(rule.name), static_cast<double>(time_limit_.count())};
  Verdict verdict = conduct(order, (rule.staging & kTwoProcesses) != 0 ? 2 : 1);
  if ((rule.staging & (kSpendsThem | kInWeft)) != 0) stop_workers();
  return verdict;
}

void Referee::start_workers(const std::string& symbol) {
  stop_workers();
  for (const int rank : {0, 1}) sides_[rank]->send({Note::Kind::start, symbol, static_cast<double>(rank)});
  symbol_ = symbol;
}

Verdict Referee::conduct(const Note& order, size_t processes) {
  for (size_t rank = 0; rank < processes; ++rank) sides_[rank]->send(order);
  Verdict verdict;
  size_t finished = 0;
  for (const auto deadline = Clock::now() + time_limit_; Clock::now() < deadline;) {
    await_any({sides_[0]->fd(), sides_[1]->fd()});
    for (const int rank : {0, 1}) {
      while (const auto note = sides_[rank]->receive()) {
        using enum Note::Kind;
        if (note->kind == failed || note->kind == died) return failure(verdict, note->text);
        if (note->kind == word) sides_[1 - rank]->send(*note);
        if (note->kind == named) verdict.table_name = note->text;
        if (note->kind == figure) verdict.figures[note->text] = note->value;
        if (note->kind == untried) verdict.result = Verdict::Result::inapplicable;
        if (note->kind != passed && note->kind != untried) continue;
        if (verdict.text.empty() || (rank == 0 && !note->text.empty())) verdict.text = note->text;
        if (++finished == processes) return verdict;
      }
    }
  }
  return failure(verdict, "");
}

// With no reason, time has run out.
Verdict Referee::failure(const Verdict& so_far, std::string reason) {
  std::vector<std::string> activities;
  for (const Note& note : stop_workers()) {
    if (note.kind == Note::Kind::died) reason = note.text;  // The other's complaint is only its effect.
    if (note.kind == Note::Kind::stopped && !note.text.empty()) activities.push_back(note.text);
  }
  if (reason.empty()) {
    activities.erase(std::unique(activities.begin(), activities.end()), activities.end());
    reason = fmt::format("timed out after {} s{}{}", time_limit_.count(), activities.empty() ? "" : " while ",
                         fmt::join(activities, " and "));
  }
  return {.result = Verdict::Result::failed, .text = reason, .table_name = so_far.table_name};
}

std::vector<Note> Referee::stop_workers() {
  if (!std::exchange(symbol_, std::nullopt)) return {};
  for (Side* side : sides_) side->send({Note::Kind::stop});
  std::vector<Note> notes;
  for (Side* side : sides_) {
    const auto deadline = Clock::now() + std::max(time_limit_, std::chrono::seconds(30));
    for (bool stopped = false; !stopped;) {
      if (const auto note = side->receive()) {
        stopped = notes.emplace_back(*note).kind == Note::Kind::stopped;
        continue;
      }
      if (Clock::now() > deadline) fail(ncclRemoteError, "the other machine does not answer");
      await_any({side->fd()});
    }
  }
  return notes;
}

}  // namespace weft::cli::conformance
