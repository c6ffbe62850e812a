// Finds ranks that disagree about a call. A link::CallId holds the arguments themselves, not a hash of them,
// so whoever notices a difference can say what it is.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <string>

#include "host/call.h"
#include "link/link.h"

namespace weft::host {

// What a root's bits in a CallId can hold.
inline constexpr int kMostRanks = 1 << 18;

struct Arguments {
  uint32_t collective : 4;
  uint32_t algorithm : 3;
  uint32_t op : 3;
  uint32_t type : 4;
  uint32_t root : 18;
};

// A Recv has the id of the Send that it expects.
link::CallId identify(const Call& call, schedule::Algorithm algorithm);

// For a collective: also with its protocol, channels and chunk size.
link::CallId identify(const Call& call, const schedule::Shape& shape);

// For a collective that this rank's tuner has failed.
link::CallId identify_forgone(const Call& call);

// Those of its `arguments` that ranks must agree on. A call that reduces nothing moves bytes, whatever its
// type.
uint32_t significant_bits(const link::CallId& call);

// Such as "AllReduce(count 8, ncclFloat32, ncclSum)".
std::string describe(const link::CallId& call);

struct RanksCall {
  int rank;
  link::CallId call;
};

// Throws ncclInvalidUsage unless the calls differ only in what cannot change the result.
void expect_same_call(std::string_view communicator, RanksCall ours, RanksCall theirs);

// The collectives that a rank has begun lately. Neighbours compare them over the control channel, which
// catches what no message can: ranks that all wait, or all send. One thread records while another reads.
class CallHistory {
 public:
  struct Entry {
    uint64_t sequence = 0;
    link::CallId call;
    uint64_t digest = 0;  // Of this call and all before it.
  };

  static constexpr size_t kLength = 32;

  void record(uint64_t sequence, const link::CallId& call);

  uint64_t recorded() const { return recorded_; }

  // Nothing if that call is yet to come or too long ago.
  std::optional<Entry> find(uint64_t sequence) const;

 private:
  struct Slot {
    std::atomic<uint64_t> successor = 0;  // The sequence number plus one; 0 while it is written.
    std::atomic<uint32_t> arguments;
    std::atomic<uint64_t> bytes;
    std::atomic<uint64_t> digest;
  };
  std::array<Slot, kLength> slots_;
  std::atomic<uint64_t> recorded_ = 0;
  uint64_t digest_ = 0;
};

}  // namespace weft::host
