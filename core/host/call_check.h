// Finds ranks that disagree about a call. A link::CallId holds the arguments themselves, not a hash of them,
// so whoever notices a difference can say what it is.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "base/failure.h"
#include "base/params.h"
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
// type. One that is not `compared` keeps only what decides the sizes of its messages.
uint32_t significant_bits(const link::CallId& call, bool compared = true);

// The id of a Send, made to read as the Recv that expects it.
link::CallId as_receive(link::CallId call);

// What ranks can disagree on. Each is named and spelled as in the API, and empty where a call has none.
inline constexpr std::array kFieldNames{"collective", "datatype", "count",    "op",        "root",
                                        "algorithm",  "protocol", "channels", "chunkBytes"};
std::array<std::string, kFieldNames.size()> fields_of(const link::CallId& call);

// Whether they differ in nothing that could change the result.
bool agree(const link::CallId& one, const link::CallId& other, bool compared = true);

// Such as "AllReduce(count 8, ncclFloat32, ncclSum)".
std::string describe(const link::CallId& call);

// How long a link::Symptom waits for its verdict: the audit's interval, or a census, and some slack.
inline constexpr std::chrono::milliseconds kTimeToExplain{1200};
[[gnu::cold]] void await_verdict(const Failure& failure);

// Compares one rank's calls with its peers', as often as WEFT_CHECK says.
class CallCheck {
 public:
  CallCheck(params::Checking checking, std::string communicator, int rank)
      : checking_(checking), communicator_(std::move(communicator)), rank_(rank) {}

  // Ask once for each collective, in their order.
  bool is_due(const link::CallId& call) { return checking_ == params::Checking::always || is_first(call); }

  // Throws ncclInvalidUsage unless the calls agree. The first harmless difference gets a warning.
  void expect_same(link::CallId ours, int peer, const link::CallId& theirs, bool compared = true) const;

 private:
  bool is_first(const link::CallId& call);

  params::Checking checking_;
  std::string communicator_;
  int rank_;
  mutable std::atomic_flag warned_;
  std::array<uint64_t, 256> shapes_{};  // Their digests. One that is pushed out is merely compared again.
};

// The collectives that a rank has begun lately. Neighbours compare them over the control channel, which
// catches what no message can: ranks that all wait, or all send. One thread records while another reads.
class CallHistory {
 public:
  struct Entry {
    uint64_t sequence = 0;
    link::CallId call;
    uint64_t digest = 0;  // Of the compared calls up to this one.
  };

  static constexpr size_t kLength = 32;

  void record(uint64_t sequence, const link::CallId& call, bool compared = true);

  uint64_t recorded() const { return recorded_; }

  // Nothing if that call is yet to come or too long ago.
  std::optional<Entry> find(uint64_t sequence) const;

  // Those that are remembered, from that one on.
  std::vector<Entry> since(uint64_t sequence) const;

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
