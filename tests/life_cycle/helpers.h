// What the life-cycle tests share.
#pragma once

#include <gmock/gmock.h>
#include <weft.h>

#include <chrono>
#include <functional>
#include <string>
#include <thread>

#include "base/error.h"
#include "base/scoped.h"
#include "life_cycle/sabotage.h"
#include "life_cycle/seams.h"
#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"

namespace weft::test {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

inline ncclUniqueId new_id() {
  ncclUniqueId id{};
  EXPECT_OK(ncclGetUniqueId(&id));
  return id;
}

// Begins a non-blocking init.
inline ncclComm_t begin_joining(int ranks = 1, const ncclUniqueId& id = new_id(), int rank = 0) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t comm = nullptr;
  EXPECT_EQ(ncclCommInitRankConfig(&comm, ranks, id, rank, &config), ncclInProgress);
  return comm;
}

inline ncclComm_t lone_rank() {
  ncclComm_t comm = nullptr;
  EXPECT_OK(ncclCommInitRank(&comm, 1, new_id(), 0));
  return comm;
}

inline std::chrono::milliseconds time_of(const std::function<void()>& body) {
  const auto began = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::steady_clock::now() - began);
}

inline std::string warnings_of(const std::function<void()>& body) {
  testing::internal::CaptureStderr();
  body();
  return testing::internal::GetCapturedStderr();
}

inline std::string output_of(const std::function<void()>& body) {
  testing::internal::CaptureStdout();
  body();
  return testing::internal::GetCapturedStdout();
}

// The text of the Error that it throws, or nothing.
inline std::string error_of(const std::function<void()>& body) {
  try {
    body();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

// A sleeper that nobody wakes looks again after a second. A busy machine does not spoil every attempt.
inline bool is_ever_within(std::chrono::milliseconds limit, const std::function<void()>& body) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (time_of(body) < limit) return true;
  }
  return false;
}

// Returns the warnings.
inline std::string end_promptly(ncclComm_t comm, ncclResult_t (*end)(ncclComm_t) = ncclCommAbort) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  constexpr auto kLimit = 3000ms;
#else
  constexpr auto kLimit = 1000ms;
#endif
  return warnings_of([&] { EXPECT_LT(time_of([&] { EXPECT_OK(end(comm)); }).count(), kLimit.count()); });
}

// Runs `body` after one communicator has come and gone, and expects it to give back all that it takes.
inline void expect_no_leak_in(const std::function<void()>& body) {
  const size_t objects = gpu_objects();
  EXPECT_OK(ncclCommDestroy(lone_rank()));
  eventually([&] { return gpu_objects() == objects; });
  const Resources before = Resources::held();
  const Debts debts = Debts::now();
  body();
  const auto is_clean = [&] {
    const Debts now = Debts::now();
    return now.plugin_objects == debts.plugin_objects && now.libraries == debts.libraries &&
           Resources::held().within(before);
  };
  EXPECT_TRUE(eventually(is_clean)) << Resources::held() << " and " << Debts::now() << ", up from " << before
                                    << " and " << debts;
}

inline void alone_with_fakes(const std::function<void()>& body, Device device = Device::host,
                             const std::vector<Setting>& settings = {}) {
  launch(with_fakes({.ranks = 1, .device = device, .settings = settings}),
         [&](Rank&) { expect_no_leak_in(body); });
}

}  // namespace weft::test
