#include "host/call_check.h"

#include <bit>

#include "base/error.h"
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

uint32_t significant_arguments(const link::CallId& call) { return call.arguments & significant_bits(call); }

template <typename Table>
auto look_up(const Table& table, size_t index) {
  return table[std::min(index, table.size() - 1)];  // The index may come from a peer.
}

// Null if they differ only in their schedules.
const char* differing_field(const link::CallId& ours, const link::CallId& theirs) {
  const Arguments a = unpack(ours);
  const Arguments b = unpack(theirs);
  if (ours.sequence != theirs.sequence) return "the sequence number, after an earlier call that differed";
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

uint32_t significant_bits(const link::CallId& call) {
  constexpr uint32_t kAll = ~0U;
  auto bits = std::bit_cast<Arguments>(kAll);
  if (!schedule::reduces(static_cast<Collective>(unpack(call).collective))) bits.type = 0;
  return std::bit_cast<uint32_t>(bits);
}

std::string describe(const link::CallId& call) {
  using enum Collective;
  const Arguments arguments = unpack(call);
  const auto collective = static_cast<Collective>(arguments.collective);
  const char* name = look_up(schedule::kCollectiveNames, arguments.collective);
  if (collective == barrier) return name;
  const ElementType type = look_up(kElementTypes, arguments.type);
  std::string text = fmt::format("{}(count {}, {}", name, bytes_of(call) / type.bytes, type.name);
  if (schedule::reduces(collective)) text += fmt::format(", {}", look_up(kOperatorNames, arguments.op));
  if (collective == broadcast || collective == reduce || collective == gather || collective == scatter) {
    text += fmt::format(", root {}", static_cast<uint32_t>(arguments.root));
  }
  return text + ")";
}

void expect_same_call(std::string_view communicator, RanksCall ours, RanksCall theirs) {
  if (ours.call.sequence == theirs.call.sequence && ours.call.bytes == theirs.call.bytes &&
      significant_arguments(ours.call) == significant_arguments(theirs.call)) {
    return;
  }
  const char* field = differing_field(ours.call, theirs.call);
  if (field == nullptr) {
    fail(ncclInvalidUsage,
         "ranks of communicator {} disagree on {}: for call {}, {}, rank {} runs {}, and rank {} runs {}. "
         "Tuners, "
         "NCCL_ALGO, NCCL_PROTO and weftCommSetSchedule must choose alike on all ranks",
         communicator, differing_choice(ours.call, theirs.call), ours.call.sequence, describe(ours.call),
         ours.rank, describe_schedule(ours.call), theirs.rank, describe_schedule(theirs.call));
  }
  if (Arguments arguments = unpack(ours.call);
      arguments.collective == static_cast<uint32_t>(Collective::send)) {
    arguments.collective = static_cast<uint32_t>(Collective::recv);
    ours.call.arguments = std::bit_cast<uint32_t>(arguments);
  }
  fail(ncclInvalidUsage,
       "ranks of communicator {} disagree on {}: call {} of rank {} is {}, and call {} of rank {} is {}",
       communicator, field, ours.call.sequence, ours.rank, describe(ours.call), theirs.call.sequence,
       theirs.rank, describe(theirs.call));
}

void CallHistory::record(uint64_t sequence, const link::CallId& call) {
  constexpr uint64_t kOddMixer = 0x9e37'79b9'7f4a'7c15;
  digest_ = (std::rotl(digest_, 29) ^ significant_arguments(call)) * kOddMixer;
  digest_ = (std::rotl(digest_, 29) ^ call.bytes) * kOddMixer;
  Slot& slot = slots_[sequence % slots_.size()];
  slot.successor.store(0, std::memory_order_relaxed);
  slot.arguments.store(call.arguments, std::memory_order_release);
  slot.bytes.store(call.bytes, std::memory_order_release);
  slot.digest.store(digest_, std::memory_order_release);
  slot.successor.store(sequence + 1, std::memory_order_release);
  recorded_.store(sequence + 1, std::memory_order_release);
}

std::optional<CallHistory::Entry> CallHistory::find(uint64_t sequence) const {
  const Slot& slot = slots_[sequence % slots_.size()];
  if (slot.successor != sequence + 1) return std::nullopt;
  const Entry entry{sequence, {static_cast<uint32_t>(sequence), slot.arguments, slot.bytes}, slot.digest};
  return slot.successor == sequence + 1 ? std::optional(entry) : std::nullopt;
}

}  // namespace weft::host
