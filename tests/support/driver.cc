#include "support/driver.h"

#include <algorithm>
#include <list>

#include "support/inputs.h"
#include "support/results.h"

namespace weft::test {
namespace {

bool has_two_forms(Kind kind) {
  using enum Kind;
  return kind != bcast && kind != all_to_all && kind != all_to_all_v && kind != send && kind != recv;
}

bool sends_a_block_to_each(Kind kind) {
  using enum Kind;
  return kind == reduce_scatter || kind == scatter || kind == all_to_all || kind == all_to_all_v;
}

bool receives_a_block_from_each(Kind kind) {
  using enum Kind;
  return kind == all_gather || kind == gather || kind == all_to_all || kind == all_to_all_v;
}

// AlltoAllv's count from one rank to another: none, all, or something between.
size_t uneven_count(const Call& call, int from, int to) {
  const uint64_t random = mix(mix(call.count, from), to);
  return random % 4 == 0 ? 0 : random % 4 == 1 ? call.count : (random >> 2) % (call.count + 1);
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Call& call) {
  constexpr std::array kKindNames{"AllReduce", "Reduce",    "ReduceScatter", "Broadcast",
                                  "Bcast",     "AllGather", "AlltoAll",      "AlltoAllv",
                                  "Gather",    "Scatter",   "Send",          "Recv"};
  constexpr std::array kOperatorNames{"sum", "product", "max", "min", "average", "pre-multiplied sum"};
  constexpr std::array kMemoryNames{"heap", "stack", "unaligned", "registered"};
  return out << kKindNames[static_cast<size_t>(call.kind)] << " of " << call.count << " "
             << kElements[call.type].name << ", " << kOperatorNames[call.op] << ", root or peer " << call.root
             << (call.in_place ? ", in place, " : ", ") << kMemoryNames[static_cast<size_t>(call.memory)]
             << ", seed " << call.seed;
}

Operation::Operation(const Member& member, const Call& call) : member_(member), call_(call) {
  call_.in_place = has_two_forms(call.kind) ? call.in_place : call.kind == Kind::bcast;
  lay_out();
  if (call_.in_place) {
    send_.buffer = recv_.buffer = &first_.emplace(member, call.memory, std::max(send_.bytes, recv_.bytes));
  } else {
    send_.buffer = &first_.emplace(member, call.memory, send_.bytes);
    recv_.buffer = &second_.emplace(member, call.memory, recv_.bytes);
  }
  fill();
}

void Operation::lay_out() {
  using enum Kind;
  const Kind kind = call_.kind;
  if (kind == all_to_all_v) return lay_out_uneven();
  const int ranks = member_.size;
  const int rank = member_.rank;
  const size_t block = call_.count * kElements[call_.type].bytes;
  const int send_blocks = sends_a_block_to_each(kind) ? ranks : 1;
  const int recv_blocks = receives_a_block_from_each(kind) ? ranks : 1;
  const bool from_root = kind == broadcast || kind == bcast || kind == scatter;
  const bool to_root = kind == reduce || kind == gather;

  send_.used = kind != recv && (!from_root || rank == call_.root);
  recv_.used = kind != send && (!to_root || rank == call_.root);
  send_.bytes = kind == recv ? 0 : send_blocks * block;
  recv_.bytes = kind == send ? 0 : recv_blocks * block;
  send_.offset = call_.in_place && send_blocks < recv_blocks ? rank * block : 0;
  recv_.offset = call_.in_place && recv_blocks < send_blocks ? rank * block : 0;

  for (int i = 0; i < send_blocks; ++i) {
    const int number = kind == send ? call_.root : i;
    send_.stretches.push_back(send_.used ? Stretch{i * block, block, input_period(call_, ranks, rank, number)}
                                         : Buffer::blank(i * block, send_.bytes / send_blocks));
  }
  for (int i = 0; i < recv_blocks; ++i) {
    const int sender = from_root || kind == recv ? call_.root : i;
    const int number = sends_a_block_to_each(kind) || kind == recv ? rank : 0;
    if (!recv_.used) {
      recv_.stretches.push_back(Buffer::blank(i * block, recv_.bytes / recv_blocks));
    } else if (reduces(kind)) {
      recv_.stretches.push_back({0, block, reduced_period(call_, ranks, number)});
    } else {
      recv_.stretches.push_back({i * block, block, input_period(call_, ranks, sender, number)});
    }
  }
}

// Blocks have gaps between them, and arrive in the reverse of rank order.
void Operation::lay_out_uneven() {
  constexpr size_t kGap = 3;
  const int ranks = member_.size;
  const int rank = member_.rank;
  const size_t width = kElements[call_.type].bytes;
  const auto append = [&](Side& side, size_t count, Bytes period) {
    const size_t offset = side.bytes + kGap * width;
    side.stretches.push_back(Buffer::blank(side.bytes, kGap * width));
    side.stretches.push_back({offset, count * width, std::move(period)});
    side.bytes = offset + count * width;
    return offset / width;
  };
  for (auto* table : {&send_counts_, &send_offsets_, &recv_counts_, &recv_offsets_}) table->resize(ranks);
  send_.bytes = recv_.bytes = 0;
  for (int to = 0; to < ranks; ++to) {
    send_counts_[to] = uneven_count(call_, rank, to);
    send_offsets_[to] = append(send_, send_counts_[to], input_period(call_, ranks, rank, to));
  }
  for (int from = ranks - 1; from >= 0; --from) {
    recv_counts_[from] = uneven_count(call_, from, rank);
    recv_offsets_[from] = append(recv_, recv_counts_[from], input_period(call_, ranks, from, rank));
  }
}

// Makes the stretches' offsets count from the start of their Buffer, and writes the input.
void Operation::fill() {
  for (Side* side : {&send_, &recv_}) {
    for (Stretch& stretch : side->stretches) stretch.offset += side->offset;
  }
  for (const Stretch& stretch : send_.stretches) send_.buffer->write(stretch);
}

void Operation::reseed(uint64_t seed) {
  call_.seed = seed;
  send_.stretches.clear();
  recv_.stretches.clear();
  lay_out();
  fill();
}

void* Operation::address(const Side& side) const {
  return !side.used && call_.seed % 2 == 1 ? nullptr : side.buffer->data() + side.offset;
}

ncclResult_t Operation::issue(void* stream) {
  return stream != nullptr ? enqueue(stream) : finish(enqueue(usual_stream(member_)), member_);
}

ncclResult_t Operation::enqueue(void* stream) {
  if (call_.op != kPreMulSum || !reduces(call_.kind)) return issue_with(call_.op, stream);
  Bytes factor = repeated(call_.type, factor_of(member_.rank), 1);
  ncclRedOp_t op = ncclSum;
  EXPECT_OK(ncclRedOpCreatePreMulSum(&op, factor.data(), call_.type, ncclScalarHostImmediate, member_.comm));
  const ncclResult_t result = issue_with(op, stream);
  EXPECT_OK(ncclRedOpDestroy(op, member_.comm));
  return result;
}

ncclResult_t Operation::issue_with(ncclRedOp_t op, void* stream) {
  const void* in = address(send_);
  void* out = address(recv_);
  const size_t count = call_.count;
  const ncclDataType_t type = call_.type;
  const int root = call_.root;
  ncclComm_t comm = member_.comm;
  switch (call_.kind) {
    case Kind::all_reduce:
      return ncclAllReduce(in, out, count, type, op, comm, stream);
    case Kind::reduce:
      return ncclReduce(in, out, count, type, op, root, comm, stream);
    case Kind::reduce_scatter:
      return ncclReduceScatter(in, out, count, type, op, comm, stream);
    case Kind::broadcast:
      return ncclBroadcast(in, out, count, type, root, comm, stream);
    case Kind::bcast:
      return ncclBcast(out, count, type, root, comm, stream);
    case Kind::all_gather:
      return ncclAllGather(in, out, count, type, comm, stream);
    case Kind::all_to_all:
      return ncclAlltoAll(in, out, count, type, comm, stream);
    case Kind::all_to_all_v:
      return ncclAlltoAllv(in, send_counts_.data(), send_offsets_.data(), out, recv_counts_.data(),
                           recv_offsets_.data(), type, comm, stream);
    case Kind::gather:
      return ncclGather(in, out, count, type, root, comm, stream);
    case Kind::scatter:
      return ncclScatter(in, out, count, type, root, comm, stream);
    case Kind::send:
      return ncclSend(in, count, type, root, comm, stream);
    case Kind::recv:
      return ncclRecv(out, count, type, root, comm, stream);
  }
  return ncclInternalError;
}

void Operation::verify(const Side& side, const Stretch& stretch, const char* name) const {
  const std::optional<size_t> difference = side.buffer->first_difference(stretch);
  if (!difference) return;
  const size_t width = kElements[call_.type].bytes;
  const size_t at = *difference / width * width;
  ADD_FAILURE() << call_ << ": on rank " << member_.rank << ", element "
                << (stretch.offset - side.offset + at) / width << " of the " << name << " buffer is "
                << decode(call_.type, side.buffer->read(stretch.offset + at, width).data()) << " and not "
                << decode(call_.type, &stretch.period[at % stretch.period.size()]);
}

void Operation::verify() const {
  drain(member_);
  // In place, where the two sides overlap, the receive side decides if this rank uses it.
  const auto covered = [&](const Stretch& stretch, const Side& other) {
    return call_.in_place && stretch.offset >= other.offset && stretch.offset < other.offset + other.bytes;
  };
  for (const Stretch& stretch : recv_.stretches) {
    if (recv_.used || !covered(stretch, send_)) verify(recv_, stretch, "receive");
  }
  for (const Stretch& stretch : send_.stretches) {
    if (!recv_.used || !covered(stretch, recv_)) verify(send_, stretch, "send");
  }
  EXPECT_TRUE(send_.buffer->guards_intact() && recv_.buffer->guards_intact()) << call_;
}

Bytes Operation::output() const {
  drain(member_);
  return recv_.buffer->read(recv_.offset, recv_.bytes);
}

void check(const Member& member, const Call& call) {
  Operation operation(member, call);
  ASSERT_OK(operation.issue()) << call;
  operation.verify();
}

std::vector<Call> every_collective(int ranks, size_t count, Memory memory, uint64_t seed) {
  constexpr size_t kSmall = 1000;
  std::vector<Call> calls;
  for (const Kind kind : kCollectives) {
    const bool shared_out =
        count > kSmall && (sends_a_block_to_each(kind) || receives_a_block_from_each(kind));
    for (const bool in_place : {false, true}) {
      if (in_place && !has_two_forms(kind)) continue;
      const uint64_t random = mix(mix(mix(seed, ranks), count), calls.size());
      calls.push_back({.kind = kind,
                       .count = shared_out ? count / ranks : count,
                       .type = kElements[mix(random, 1) % kElements.size()].type,
                       .op = kOperators[mix(random, 2) % kOperators.size()],
                       .root = static_cast<int>(mix(random, 3) % ranks),
                       .in_place = in_place,
                       .memory = memory,
                       .seed = random});
    }
  }
  return calls;
}

void check_every_collective(const Member& member, const std::vector<size_t>& counts, Memory memory,
                            uint64_t seed) {
  for (const size_t count : counts) {
    for (const Call& call : every_collective(member.size, count, memory, seed)) check(member, call);
  }
}

ncclResult_t issue_group(const std::vector<Operation*>& operations, void* stream) {
  EXPECT_OK(ncclGroupStart());
  for (Operation* operation : operations) EXPECT_OK(operation->issue(stream));
  ncclResult_t result = ncclGroupEnd();
  for (const Operation* operation : operations) {
    if (stream == nullptr) result = finish(result, operation->member());
  }
  return result;
}

void check_group(const std::vector<MemberCall>& calls) {
  std::list<Operation> operations;
  std::vector<Operation*> group;
  group.reserve(calls.size());
  for (const auto& [member, call] : calls) group.push_back(&operations.emplace_back(member, call));
  ASSERT_OK(issue_group(group));
  for (const Operation& operation : operations) operation.verify();
}

}  // namespace weft::test
