// Fails one allocation, system call or plugin call of this process. The program defines operator new and the
// C library's functions itself, so the library under test is the one that ships.
#pragma once

#include <sys/mman.h>

#include <chrono>
#include <cstdint>
#include <ostream>

namespace weft::test {

enum class Victim { allocation, system_call, plugin_call };

// Each has a count of its own, so that a number means the same call however the threads interleave.
enum class Threads { caller, init, control, others };

struct Strike {
  const char* call = nullptr;  // Null if there were too few.
  int64_t number = 0;
};

// Fails the first call from number `first` on whose stack has not failed under another number, in this
// process or in its kin. The calling thread counts as the caller.
void arm(Victim victim, Threads threads, int64_t first);
Strike disarm();
void forget_stacks();

// Writes the stack of that call to standard error, for addr2line. So does std::terminate.
void show_strike();

// From now on no library whose path ends so can be opened.
void hide_library(const char* name);

// Moves the steady clock forward.
void skip_time(std::chrono::seconds time);

// From now on a net plugin's thread takes that long to send.
void slow_down_sends(std::chrono::milliseconds time);

int64_t threads_started();

// While one lives, the thread's calls are neither counted nor failed.
struct Truce {
  Truce();
  Truce(const Truce&) = delete;
  ~Truce();
};

// Whether this call is the one.
bool strikes(Victim victim, const char* call);

// Zeroed, and never freed.
template <typename T>
T& shared_with_children() {
  return *static_cast<T*>(
      mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

// What has been taken and not given back.
struct Debts {
  int64_t heap_blocks = 0;
  int64_t mappings = 0;
  int64_t libraries = 0;
  int64_t plugin_objects = 0;
  int64_t threads = 0;  // Neither joined nor detached, and so holding their stacks.

  static Debts now();
  bool within(const Debts& limit) const;
};

std::ostream& operator<<(std::ostream& out, const Debts& debts);

}  // namespace weft::test
