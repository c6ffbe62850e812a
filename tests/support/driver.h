// Makes any data call with generated inputs, and checks every byte that it may and may not have written.
#pragma once

#include <nccl.h>

#include <array>
#include <cstdint>
#include <optional>
#include <ostream>
#include <vector>

#include "support/buffer.h"
#include "support/ranks.h"
#include "support/stream.h"

namespace weft::test {

enum class Kind {
  all_reduce,
  reduce,
  reduce_scatter,
  broadcast,
  bcast,
  all_gather,
  all_to_all,
  all_to_all_v,
  gather,
  scatter,
  send,
  recv,
};
inline constexpr std::array kReductions{Kind::all_reduce, Kind::reduce, Kind::reduce_scatter};
inline constexpr std::array kCollectives{
    Kind::all_reduce, Kind::reduce,     Kind::reduce_scatter, Kind::broadcast, Kind::bcast,
    Kind::all_gather, Kind::all_to_all, Kind::all_to_all_v,   Kind::gather,    Kind::scatter};

constexpr bool reduces(Kind kind) { return kind <= kReductions.back(); }

// Stands for an operator that the driver creates, with a factor that differs by rank.
inline constexpr ncclRedOp_t kPreMulSum = ncclNumOps;
inline constexpr std::array kOperators{ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg, kPreMulSum};

enum class Inputs {
  exact,    // Every partial result is exact in the element type, so any order of folding gives the same bits.
  inexact,  // Floats that round. The expected result is a left fold in rank order in fp32, or fp64 for fp64.
};

inline constexpr size_t kBulk = 700'001;  // More elements than a link holds.

struct Call {
  Kind kind = Kind::all_reduce;
  size_t count = 100;  // As the API takes it. AlltoAllv's blocks have sizes from 0 up to this.
  ncclDataType_t type = ncclFloat32;
  ncclRedOp_t op = ncclSum;
  int root = 0;           // For Send and Recv, the peer.
  bool in_place = false;  // Ignored by calls that have only one form.
  Memory memory = Memory::heap;
  Inputs inputs = Inputs::exact;
  uint64_t seed = 0;  // Varies the inputs. If it is odd, a buffer that this rank does not use is null.
};

std::ostream& operator<<(std::ostream& out, const Call& call);

// One call with its buffers, for tests that do something between its issue and its end.
class Operation {
 public:
  Operation(const Member& member, const Call& call);

  // Without a stream the call has ended on return, unless it is in a group or in progress.
  ncclResult_t issue(void* stream = nullptr);
  void verify() const;

  // Puts other inputs into the same buffers.
  void reseed(uint64_t seed);

  // The whole receive buffer.
  Bytes output() const;

  const Member& member() const { return member_; }

 private:
  // One of the call's two buffer arguments. In place, both lie in one Buffer.
  struct Side {
    Buffer* buffer = nullptr;
    size_t offset = 0;
    size_t bytes = 0;
    bool used = true;
    std::vector<Stretch> stretches;  // What it holds before the call, or must hold after it.
  };

  void lay_out();
  void lay_out_uneven();
  void fill();
  void* address(const Side& side) const;
  ncclResult_t enqueue(void* stream);
  ncclResult_t issue_with(ncclRedOp_t op, void* stream);
  void verify(const Side& side, const Stretch& stretch, const char* name) const;

  Member member_;
  Call call_;
  Side send_, recv_;
  std::vector<size_t> send_counts_, send_offsets_, recv_counts_, recv_offsets_;  // For AlltoAllv.
  std::optional<Buffer> first_, second_;
};

// Makes the call and verifies it.
void check(const Member& member, const Call& call = {});

// Every collective, in place and not, with types, operators and roots drawn from the seed. A buffer with a
// block for each rank gets about `count` elements in all, unless `count` is small.
std::vector<Call> every_collective(int ranks, size_t count, Memory memory = Memory::heap, uint64_t seed = 0);

void check_every_collective(const Member& member, const std::vector<size_t>& counts,
                            Memory memory = Memory::heap, uint64_t seed = 0);

// Issues the operations as one group, and returns the result of its end.
ncclResult_t issue_group(const std::vector<Operation*>& operations, void* stream = nullptr);

// Makes the calls as one group and verifies them.
struct MemberCall {
  Member member;
  Call call;
};
void check_group(const std::vector<MemberCall>& calls);

}  // namespace weft::test
