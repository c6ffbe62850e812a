// What the fake plugins do in a rank's process, and ways to see the effects.
#pragma once

#include <weft.h>

#include <atomic>
#include <functional>
#include <map>
#include <string>

#include "support/driver.h"
#include "tuner/fake_tuner.h"

namespace weft::test {

struct Script {
  std::function<void(const FakeInit&)> init;
  std::function<void(const FakeQuestion&)> adjust;
  std::function<void(const FakeChoice&)> resize;
  std::function<void(void* context)> finalize;
  ncclResult_t init_result = ncclSuccess;
  ncclResult_t adjust_result = ncclSuccess;
  ncclResult_t resize_result = ncclSuccess;
  std::atomic<int> inits = 0;
  std::atomic<int> questions = 0;
  std::atomic<int> finalizes = 0;
};
extern Script script;

// In the way of whichever version is asked.
void prefer(const FakeQuestion& question, int algorithm, int protocol);

// The job with libnccl-tuner-NAME.so of the fakes.
Job tuned(Job job, const char* name = "v6");

// A symbol of libnccl-tuner-NAME.so.
void* fake_symbol(const std::string& name, const std::string& symbol);

// The job with all its traffic through a net plugin that `traffic_of` can watch. That library has a tuner
// too.
Job watched(Job job);

struct Traffic {
  std::map<void*, size_t> bytes_by_connection;
  size_t largest_payload = 0;  // In whole KiB.
};
Traffic traffic_of(const Member& member, const Call& call);

weftSchedule_t schedule_of(const Member& member, const char* collective = "AllReduce", size_t count = 100,
                           ncclDataType_t type = ncclFloat32);

// Such as "Ring/Simple".
std::string cell_of(const weftSchedule_t& schedule);

std::string warnings_during(const std::function<void()>& body);

}  // namespace weft::test
