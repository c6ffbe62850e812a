// Measures and restricts the calling process.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <ostream>
#include <string>

namespace weft::test {

struct Resources {
  size_t descriptors = 0;
  size_t threads = 0;
  size_t shared_mappings = 0;  // Private ones come and go with the allocator and the sanitizers.
  size_t gpu_objects = 0;

  static Resources held();
  bool within(const Resources& limit) const;
};

std::ostream& operator<<(std::ostream& out, const Resources& resources);

size_t mapping_count();
size_t link_memory_bytes();
size_t resident_bytes();

// The share of one core that the whole process uses while `body` runs.
double core_share_during(const std::function<void()>& body);

// Polls until `condition` holds, or gives up after some seconds.
bool eventually(const std::function<bool()>& condition);

// Sends SIGSTOP, and returns once every thread of that process has taken it.
void stop_process(int pid);

// From now on the system call fails with EPERM, in every thread.
void forbid_system_call(int number);

// Binds the calling thread to the first processor that it may use, which is the same one in every rank.
void pin_to_one_processor();

// "127.0.0.1:PORT", with a port that was free a moment ago.
std::string free_loopback_address();

}  // namespace weft::test
