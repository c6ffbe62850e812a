// Runs a test's body on several ranks. They always live in child processes, also when they are threads, so
// that the test's own process never enters Weft, has one thread, and can end a job that hangs.
#pragma once

#include <nccl.h>

#include <array>
#include <chrono>
#include <functional>
#include <vector>

#include "support/device.h"

namespace weft::test {

enum class Route {
  shared_memory,  // Between GPUs, their own memory.
  sockets,
  mixed,  // Even and odd ranks count as two machines. For ranks that are processes.
};
inline constexpr std::array kRoutes{Route::shared_memory, Route::sockets, Route::mixed};

enum class Hosting { processes, threads };

struct Setting {
  const char* name;
  const char* value;
};

struct Job {
  int ranks = 2;
  Route route = Route::shared_memory;
  Hosting hosting = Hosting::processes;
  Device device = device_in_use();
  std::vector<Setting> settings;
  std::function<void(int rank)> prepare;  // Runs first in each process, with the lowest rank that it holds.
  std::vector<int> killed;                // The processes that must end by SIGKILL.
  std::chrono::seconds deadline{200};
};

// One rank's view of a communicator.
struct Member {
  ncclComm_t comm = nullptr;
  int rank = 0;
  int size = 1;
  int device = current_device();
};

struct Board;

class Rank : public Member {
 public:
  Rank(Board& board, int number, int ranks) : board_(board) {
    rank = number;
    size = ranks;
  }

  // A barrier that does not use Weft. Ranks that have ended are not waited for.
  void meet();

  // A new id, made by rank 0. Every rank calls it.
  ncclUniqueId share_id();

  // A new communicator of all ranks, which the caller ends. Every rank calls it.
  Member connect();

  void destroy();
  void abort();

  // Ends the process by SIGKILL.
  void die();

 private:
  Board& board_;
};

using Body = std::function<void(Rank&)>;

// Runs `body` on each rank. A failed assertion, a crash, a sanitizer's report or a missed deadline there
// fails the calling test.
void launch(const Job& job, const Body& body);

// The same with a communicator in Rank::comm, which is destroyed afterwards unless the body has ended it.
void run(const Job& job, const Body& body);

// In a rank, whether the job has Hosting::threads.
bool ranks_are_threads();

// Runs `body` in one child process.
void run_alone(const std::function<void()>& body);

}  // namespace weft::test
