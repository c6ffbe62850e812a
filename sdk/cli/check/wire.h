// What the processes of a check say to each other.
#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

#include "base/memory.h"

namespace weft::cli::conformance {

struct Note {
  enum class Kind : uint32_t {
    // From the referee.
    start,  // A worker for the table in `text`. `value` is its rank.
    list,   // The tables of the library, as the text of `passed`.
    run,    // The rule in `text`.
    stop,   // Always answered with `stopped`.
    // From one worker to the other.
    word,
    // To the referee.
    named,    // The table's own name.
    figure,   // A measurement and its name.
    passed,   // `text` may say what was seen.
    untried,  // `text` says why, as in the next two.
    failed,
    died,
    stopped,  // `text` is what the worker was doing.
    // Between two machines.
    hello,
    over,  // `value` is the exit status.
  };

  Kind kind;
  std::string text;
  double value = 0;
};

// Notes over a stream socket. They are few and small, so no call blocks.
class Wire {
 public:
  explicit Wire(Fd socket) : socket_(std::move(socket)) {}

  // A broken socket shows when it is read, after what the peer had sent.
  void send(const Note& note) const;
  std::optional<Note> receive();

  int fd() const { return socket_.get(); }  // Negative once the peer has gone or has sent nonsense.

 private:
  Fd socket_;
  std::string inbox_;
};

// Returns when one is readable, or after a moment. Throws once the command has been interrupted.
void await_any(std::initializer_list<int> descriptors);

// While it lives, a signal that would end the command makes await_any throw, so that workers are cleared
// away first. The signal then takes its course.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  ~Interruption();

  static void restore_signals();
};

}  // namespace weft::cli::conformance
