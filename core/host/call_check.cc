#include "host/call_check.h"

#include <fmt/format.h>

#include <bit>

#include "base/log.h"
#include "schedule/steering.h"

namespace weft::host {
namespace {

using schedule::Collective;

constexpr uint32_t kForgone = 7;  // In place of an algorithm.

static_assert(schedule::kMostBlocks <= 1 << 6 && schedule::kLargestChunk / schedule::kChunkUnit <= 1 << 16);

Arguments unpack(const link::CallId& call) { return std::bit_cast<Arguments>(call.arguments); }
link::Volume volume_of(const link::CallId& call) { return std::bit_cast<link::Volume>(call.bytes); }

bool has_volume(const link::CallId& call) {
  return schedule::is_steerable(static_cast<Collective>(unpack(call).collective));
}
uint64_t bytes_of(const link::CallId& call) { return has_volume(call) ? volume_of(call).bytes : call.bytes; }

bool has_root(Collective collective) {
  using enum Collective;
  return collective == broadcast || collective == reduce || collective == gather || collective == scatter;
}

uint64_t mix(uint64_t digest, const link::CallId& call) {
  constexpr uint64_t kOddMixer = 0x9e37'79b9'7f4a'7c15;
  digest = (std::rotl(digest, 29) ^ (call.arguments & significant_bits(call))) * kOddMixer;
  return (std::rotl(digest, 29) ^ call.bytes) * kOddMixer;
}

template <typename Table>
auto look_up(const Table& table, size_t index) {
  return table[std::min(index, table.size() - 1)];  // The index may come from a peer.
}

// Null if they differ only in their schedules.
const char* differing_field(const link::CallId& ours, const link::CallId& theirs) {
  const Arguments a = unpack(ours);
  const Arguments b = unpack(theirs);
  if (a.collective != b.collective) return "the collective";
  if (a.type != b.type &&
      (schedule::reduces(static_cast<Collective>(a.collective)) || bytes_of(ours) != bytes_of(theirs)))
    return "datatype";
  if (bytes_of(ours) != bytes_of(theirs)) return "count";
  if (a.op != b.op) return "op";
  if (a.root != b.root) return "root";
  return nullptr;
}

const char* differing_choice(const link::CallId& ours, const link::CallId& theirs) {
  const link::Volume a = volume_of(ours);
  const link::Volume b = volume_of(theirs);
  if (unpack(ours).algorithm != unpack(theirs).algorithm) return "the algorithm";
  if (a.protocol != b.protocol) return "the protocol";
  return a.further_channels != b.further_channels ? "the channels" : "the chunk size";
}

std::string describe_schedule(const link::CallId& call) {
  if (unpack(call).algorithm == kForgone) return "nothing, as it found no schedule";
  const link::Volume volume = volume_of(call);
  return fmt::format("{}/{} (channels {}, chunkBytes {})",
                     look_up(schedule::kAlgorithmNames, unpack(call).algorithm),
                     look_up(schedule::kProtocolNames, volume.protocol), volume.further_channels + 1,
                     (volume.further_chunk_units + 1) * schedule::kChunkUnit);
}

}  // namespace

link::CallId identify(const Call& call, schedule::Algorithm algorithm) {
  const bool pair = schedule::is_point_to_point(call.collective);
  const Arguments arguments{static_cast<uint32_t>(pair ? Collective::send : call.collective),
                            static_cast<uint32_t>(algorithm), static_cast<uint32_t>(call.op),
                            static_cast<uint32_t>(call.type), pair ? 0 : static_cast<uint32_t>(call.root)};
  return {.arguments = std::bit_cast<uint32_t>(arguments), .bytes = call.bytes()};
}

link::CallId identify(const Call& call, const schedule::Shape& shape) {
  link::CallId id = identify(call, shape.algorithm);
  if (call.count == 0 || !has_volume(id)) return id;
  const size_t chunk_bytes =
      shape.slice * (schedule::reduces(call.collective) ? kElementTypes[call.type].bytes : 1);
  id.bytes =
      std::bit_cast<uint64_t>(link::Volume{id.bytes, chunk_bytes / schedule::kChunkUnit - 1,
                                           static_cast<uint64_t>(shape.protocol), shape.channels - 1U});
  return id;
}

link::CallId identify_forgone(const Call& call) {
  return identify(call, static_cast<schedule::Algorithm>(kForgone));
}

uint32_t significant_bits(const link::CallId& call, bool compared) {
  constexpr uint32_t kAll = ~0U;
  auto bits = std::bit_cast<Arguments>(kAll);
  if (!compared || !schedule::reduces(static_cast<Collective>(unpack(call).collective))) bits.type = 0;
  if (!compared) bits.op = bits.root = 0;
  return std::bit_cast<uint32_t>(bits);
}

link::CallId as_receive(link::CallId call) {
  Arguments arguments = unpack(call);
  if (arguments.collective == static_cast<uint32_t>(Collective::send))
    arguments.collective = static_cast<uint32_t>(Collective::recv);
  call.arguments = std::bit_cast<uint32_t>(arguments);
  return call;
}

std::array<std::string, kFieldNames.size()> fields_of(const link::CallId& call) {
  const Arguments arguments = unpack(call);
  const auto collective = static_cast<Collective>(arguments.collective);
  const char* name = look_up(schedule::kCollectiveNames, arguments.collective);
  if (collective == Collective::barrier) return {name};
  const ElementType type = look_up(kElementTypes, arguments.type);
  const link::Volume volume = volume_of(call);
  const bool is_forgone = arguments.algorithm == kForgone;
  const bool is_scheduled = has_volume(call) && volume.bytes > 0 && !is_forgone;
  const auto only_if = [](bool applies, const auto& value) { return applies ? fmt::to_string(value) : ""; };
  return {name,
          type.name,
          std::to_string(bytes_of(call) / type.bytes),
          only_if(schedule::reduces(collective), look_up(kOperatorNames, arguments.op)),
          only_if(has_root(collective), static_cast<uint32_t>(arguments.root)),
          only_if(is_scheduled, look_up(schedule::kAlgorithmNames, arguments.algorithm)),
          only_if(is_scheduled, look_up(schedule::kProtocolNames, volume.protocol)),
          only_if(is_scheduled, volume.further_channels + 1),
          only_if(is_scheduled, (volume.further_chunk_units + 1) * schedule::kChunkUnit)};
}

bool agree(const link::CallId& one, const link::CallId& other, bool compared) {
  return one.sequence == other.sequence && one.bytes == other.bytes &&
         ((one.arguments ^ other.arguments) & significant_bits(one, compared)) == 0;
}

std::string describe(const link::CallId& call) {
  const auto [name, type, count, op, root, algorithm, protocol, channels, chunk_bytes] = fields_of(call);
  if (type.empty()) return name;
  return fmt::format("{}(count {}, {}{}{})", name, count, type, op.empty() ? "" : ", " + op,
                     root.empty() ? "" : ", root " + root);
}

void await_verdict(const Failure& failure) {
  const Clock::time_point limit = Clock::now() + kTimeToExplain;
  for (Waiter waiter({}); !failure.raised() && Clock::now() < limit;) waiter.pause(Waiter::Wake::polled);
}

bool CallCheck::is_first(const link::CallId& call) {
  const uint64_t digest = mix(1, call);
  return checking_ == params::Checking::first &&
         std::exchange(shapes_[(digest >> 32) % shapes_.size()], digest) != digest;
}

void CallCheck::expect_same(link::CallId ours, int peer, const link::CallId& theirs, bool compared) const {
  const auto disagreement = [&](std::string_view field) {
    return fmt::format(
        "ranks of communicator {} disagree on {}: call {} of rank {} is {}, and call {} of rank {} is {}",
        communicator_, field, ours.sequence, rank_, describe(as_receive(ours)), theirs.sequence, peer,
        describe(theirs));
  };
  if (agree(ours, theirs, compared)) {
    if (checking_ != params::Checking::off && agree(ours, theirs) && ours != theirs &&
        !warned_.test_and_set())
      log::warn("{}. The bytes are the same, so the call goes on", disagreement("datatype"));
    return;
  }
  if (ours.sequence != theirs.sequence)  // The audit can tell which call that was.
    throw link::Symptom(ncclInvalidUsage,
                        disagreement("the sequence number, after an earlier call that differed"));
  if (const char* field = differing_field(ours, theirs)) throw Error(ncclInvalidUsage, disagreement(field));
  fail(ncclInvalidUsage,
       "ranks of communicator {} disagree on {}: for call {}, {}, rank {} runs {}, and rank {} runs {}. "
       "Tuners, NCCL_ALGO, NCCL_PROTO and weftCommSetSchedule must choose alike on all ranks",
       communicator_, differing_choice(ours, theirs), ours.sequence, describe(ours), rank_,
       describe_schedule(ours), peer, describe_schedule(theirs));
}

void CallHistory::record(uint64_t sequence, const link::CallId& call, bool compared) {
  if (compared) digest_ = mix(digest_, call);
  Slot& slot = slots_[sequence % slots_.size()];
  slot.successor.store(0, std::memory_order_relaxed);
  slot.arguments.store(call.arguments, std::memory_order_release);
  slot.bytes.store(call.bytes, std::memory_order_release);
  slot.digest.store(digest_, std::memory_order_release);
  slot.successor.store(sequence + 1, std::memory_order_release);
  recorded_.store(sequence + 1, std::memory_order_release);
}

std::vector<CallHistory::Entry> CallHistory::since(uint64_t sequence) const {
  const uint64_t end = recorded();
  std::vector<Entry> entries;
  for (sequence = std::max(sequence, end - std::min<uint64_t>(end, kLength)); sequence < end; ++sequence) {
    if (const auto entry = find(sequence)) entries.push_back(*entry);
  }
  return entries;
}

std::optional<CallHistory::Entry> CallHistory::find(uint64_t sequence) const {
  const Slot& slot = slots_[sequence % slots_.size()];
  if (slot.successor != sequence + 1) return std::nullopt;
  const Entry entry{sequence, {static_cast<uint32_t>(sequence), slot.arguments, slot.bytes}, slot.digest};
  return slot.successor == sequence + 1 ? std::optional(entry) : std::nullopt;
}

}  // namespace weft::host
