#pragma once

#include <deque>
#include <functional>

#include "comm/assembly.h"
#include "host/call_report.h"

namespace weft::comm {

class Communicator;

// A call that all ranks make and that moves no data. It never waits, so one thread can see to several ranks'.
// A communicator runs one at a time, and an error fails it.
class Chore {
 public:
  // Writes the handle at its end.
  static Chore register_window(Communicator& comm, std::byte* first, size_t bytes, ncclWindow_t* handle);
  static Chore suspend(Communicator& comm);
  static Chore resume(Communicator& comm);

  // Throws unless the communicator is in a state for it.
  void check() const;
  bool is_pause() const { return purpose_ != Assembly::Purpose::register_window; }

  // From now on it must be advanced to its end.
  void commit();

  // Returns whether it has ended, or throws the communicator's failure.
  bool advance();

 private:
  // It is repeated while it names a rank that it waits for.
  using Awaited = std::optional<int>;
  using Step = std::function<Awaited()>;

  Chore(Communicator& comm, Assembly::Purpose purpose, weftFunc_t func);

  void then(std::function<void()> action);
  void then_await(std::function<bool()> condition);  // Of this rank's own.
  void then_assemble(std::function<uint64_t()> number = nullptr,
                     std::function<void(std::vector<uint64_t>)> conclude = nullptr);
  void check_patience(int awaited) const;

  static bool is_quiet(Communicator& comm);

  Communicator* comm_;
  Assembly::Purpose purpose_;
  std::unique_ptr<host::CallReport> report_;
  std::deque<Step> steps_;
  Clock::time_point step_began_;
};

}  // namespace weft::comm
