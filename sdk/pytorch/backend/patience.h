// What ends a wait: its time limit, a Python signal handler that raises, or the interpreter's exit.
#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <optional>
#include <utility>

namespace weft::pytorch {

using Timeout = std::chrono::milliseconds;  // 0 is never, as in PyTorch.

class Patience {
 public:
  enum class Verdict { go_on, timed_out, interrupted };

  explicit Patience(Timeout limit) : limit_(limit) {}

  // Time counts from the first question, so a call that never sleeps reads no clock.
  Verdict ask();

  // How long a sleep may last before the next question.
  Timeout nap() const;

  Timeout limit() const { return limit_; }
  Verdict verdict() const { return verdict_; }

  // What a handler has raised. Python lets that be thrown only once.
  std::exception_ptr take_interrupt() { return std::exchange(interrupt_, nullptr); }

  // Throws the interrupt, or else a DistBackendError.
  [[noreturn]] void give_up(const char* call);

 private:
  using Clock = std::chrono::steady_clock;

  Timeout waited() const;

  Timeout limit_;
  std::optional<Clock::time_point> began_;
  Timeout next_look_{};
  Verdict verdict_ = Verdict::go_on;
  std::exception_ptr interrupt_;
};

// Such a handler runs in the middle of a call of this thread, so it can neither make another nor wait for it.
bool is_in_signal_handler();

// For when Python is about to end. Every thread's waits are interrupted meanwhile.
void ending_all_waits(const std::function<void()>& meanwhile);

// Other threads need the GIL to let go of tensors, and not all of PyTorch's bindings release it.
void without_gil(const std::function<void()>& wait);

}  // namespace weft::pytorch
