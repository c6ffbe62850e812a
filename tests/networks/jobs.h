// Jobs whose network is at fault, or whose log tells which one they took.
#pragma once

#include <string>
#include <vector>

#include "support/ranks.h"

namespace weft::test::networks {

// Of all ranks, which make one checked call.
std::string log_of(Job job, const char* level);

// In init, or else in the first call that needs the network. A rank may hear of it from its peer.
void expect_failure(const Job& job, const std::vector<std::string>& words);

// For the rest of the process's life.
void limit_locked_memory(size_t kibibytes);

// In the guest: lone0, on the interface lone. What is sent from it goes nowhere.
class LoneDevice {
 public:
  LoneDevice();
  LoneDevice(const LoneDevice&) = delete;
  ~LoneDevice();

  static void take_down();
};

}  // namespace weft::test::networks
