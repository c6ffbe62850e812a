// What the tests of the GPU engine share. They all run on the emulator, whose runtime they watch and upset.
#pragma once

#include <gmock/gmock.h>
#include <weft.h>

#include <list>

#include "gpu/emulator/emulator.h"
#include "support/driver.h"
#include "support/process.h"
#include "support/results.h"
#include "support/stream.h"

namespace weft::test {

using emulator::control;
using testing::HasSubstr;

inline Job emulated(Job job = {}, const emulator::Machine& machine = {}) {
  job.device = Device::emulated;
  job.prepare = [machine, then = job.prepare](int rank) {
    control().configure(machine);
    if (then) then(rank);
  };
  return job;
}

inline void run_in_one_process(const std::function<void()>& body, const emulator::Machine& machine = {},
                               const std::vector<Setting>& settings = {}) {
  launch(emulated({.ranks = 1, .settings = settings}, machine), [&](Rank&) { body(); });
}

// The ranks of ncclCommInitAll.
class LocalRanks {
 public:
  explicit LocalRanks(const std::vector<int>& devices) {
    std::vector<ncclComm_t> comms(devices.size());
    const int size = static_cast<int>(devices.size());
    EXPECT_OK(ncclCommInitAll(comms.data(), size, devices.data()));
    for (int rank = 0; rank < size; ++rank) members_.push_back({comms[rank], rank, size, devices[rank]});
  }
  LocalRanks(const LocalRanks&) = delete;
  ~LocalRanks() {
    for (const Member& member : members_) EXPECT_OK(ncclCommDestroy(member.comm));
  }

  const Member& operator[](int rank) const { return members_[rank]; }

  void check(const Call& call = {}) const {
    std::vector<MemberCall> calls;
    calls.reserve(members_.size());
    for (const Member& member : members_) calls.push_back({member, call});
    check_group(calls);
  }

 private:
  std::vector<Member> members_;
};

// Returns a graph of what `body` enqueues.
inline void* capture(int device, const Stream& stream, const std::function<void()>& body) {
  void* graph = nullptr;
  expect_done(runtime().begin_capture(device, stream.get()));
  body();
  expect_done(runtime().end_capture(device, stream.get(), &graph));
  return graph;
}

inline void expect_holdings_to_return_to(const emulator::Holdings& before) {
  eventually([&] { return control().holdings() == before; });
  EXPECT_EQ(control().holdings(), before);
}

}  // namespace weft::test
