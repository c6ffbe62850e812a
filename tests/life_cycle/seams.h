// Fakes at the library's seams: a net plugin around Socket, a tuner, a profiler, and a GPU module around the
// emulator. They note each call under a name such as "net.init", and can fail it or hold it up.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "support/ranks.h"

namespace weft::test {

// The job, with all the fakes in each rank.
Job with_fakes(Job job = {});

// The calls since the last look that begin with one of the prefixes, without immediate repeats.
std::vector<std::string> take_calls(const std::vector<std::string>& prefixes = {""});

// How often the call has been made in this process.
int times_called(const std::string& call);

// While it lives, the call returns an error. One that releases something still does so.
class Failing {
 public:
  explicit Failing(std::string call);
  Failing(const Failing&) = delete;
  ~Failing();

 private:
  std::string call_;
};

// While it lives, the next such call does not return.
class Stuck {
 public:
  explicit Stuck(std::string call);
  Stuck(const Stuck&) = delete;
  ~Stuck();

  void await_caller() const;

 private:
  std::string call_;
};

// What the fakes answer, and what they were last told.
struct Dialogue {
  std::atomic<size_t> largest_net_message = 1 << 30;
  std::atomic<int> buffers_are_registered = -1;
  std::atomic<int> warps = -1;
};
inline constinit Dialogue dialogue;

// Contexts, listeners and registrations.
int64_t open_plugin_objects();

// For dlclose.
void note_library_closed(intptr_t library);

}  // namespace weft::test
