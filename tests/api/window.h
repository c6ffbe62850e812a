// What the tests of one-sided calls and of suspending share.
#pragma once

#include <numeric>

#include "support/driver.h"
#include "support/results.h"

namespace weft::test {

inline std::vector<int> ascending(size_t count, int first) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// Starts out as zeros. Every rank makes one.
class Window {
 public:
  Window(const Member& member, size_t count, Memory memory = Memory::heap)
      : member_(member), values_(member, std::vector<int>(count), memory) {
    EXPECT_OK(settle(
        ncclCommWindowRegister(member.comm, data(), count * sizeof(int), &handle_, NCCL_WIN_COLL_SYMMETRIC),
        member.comm));
  }
  Window(const Window&) = delete;

  int* data() const { return values_.data(); }
  ncclWindow_t handle() const { return handle_; }
  std::vector<int> read() const { return values_.read(); }

  ncclResult_t put(const int* from, size_t count, int peer, size_t first, void* stream) const {
    return ncclPutSignal(from, count, ncclInt32, peer, handle_, first * sizeof(int), 0, 0, 0, member_.comm,
                         stream);
  }
  ncclResult_t put(const int* from, size_t count, int peer, size_t first = 0) const {
    return finish(put(from, count, peer, first, usual_stream(member_)), member_);
  }

  // Otherwise it ends with its communicator.
  void deregister() const { EXPECT_OK(ncclCommWindowDeregister(member_.comm, handle_)); }

 private:
  Member member_;
  Array<int> values_;
  ncclWindow_t handle_ = nullptr;
};

inline ncclResult_t issue_wait(const Member& member, int peer, int signals, void* stream) {
  ncclWaitSignalDesc_t wanted{signals, peer, 0, 0};
  return ncclWaitSignal(1, &wanted, member.comm, stream);
}

inline ncclResult_t wait_for(const Member& member, int peer, int signals = 1) {
  return finish(issue_wait(member, peer, signals, usual_stream(member)), member);
}

inline ncclResult_t signal_to(const Member& member, int peer) {
  return finish(ncclSignal(peer, 0, 0, 0, member.comm, usual_stream(member)), member);
}

// Two ranks that the calling thread drives.
inline std::array<Member, 2> local_pair() {
  std::array<ncclComm_t, 2> comms{};
  const std::array devices{0, 0};
  EXPECT_OK(ncclCommInitAll(comms.data(), 2, devices.data()));
  return {Member{comms[0], 0, 2}, Member{comms[1], 1, 2}};
}

}  // namespace weft::test
