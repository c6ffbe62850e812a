#include "comm/tuning.h"

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>

#include "base/machine.h"
#include "base/params.h"

namespace weft::comm {
namespace {

// An output larger than this is written past the caches.
size_t streaming_bytes(Caches caches, int ranks_here) {
  constexpr size_t kUsualLastLevel = 32 << 20;
  if (shared_cache_is_slow() && caches.second_level > 0) return caches.second_level;
  return (caches.last_level > 0 ? caches.last_level : kUsualLastLevel) / 2 / ranks_here;
}

// Links grow with the square of the ranks, so by default they shrink once there are many.
size_t shrinking_among(int ranks) {
  constexpr size_t kRanksAtFullSize = 16;
  constexpr size_t kMostShrinking = 8;
  return std::min(kMostShrinking, std::bit_ceil(schedule::pieces(ranks, kRanksAtFullSize)));
}

// A network gains from long messages, and shared memory from those that stay in the cache.
size_t growth_for_a_network(const schedule::Fabric& fabric) {
  const size_t sharing = fabric.seating ? fabric.seating->hierarchy().largest : 1;
  constexpr size_t kMostGrowth = 4;
  return kMostGrowth / std::min(kMostGrowth, std::max(std::bit_ceil(sharing), shrinking_among(fabric.ranks)));
}

// A machine goes by the lowest of the ranks that may share memory.
std::vector<schedule::Site> sites_of(const bootstrap::Roster& roster) {
  std::map<bootstrap::MemoryDomain, int> lowest;
  std::vector<schedule::Site> sites;
  for (const bootstrap::Card& card : roster) {
    const auto rank = static_cast<int>(sites.size());
    const int machine =
        card.shares_memory ? lowest.try_emplace(card.memory_domain(), rank).first->second : rank;
    sites.push_back({machine, card.placement.socket});
  }
  return sites;
}

}  // namespace

plugin::TunerJob tuner_job(uint64_t communicator_id, const bootstrap::Roster& roster) {
  std::unordered_map<uint64_t, int> ranks_on;
  for (const bootstrap::Card& card : roster) ++ranks_on[card.placement.host];
  const auto [fewest, most] = std::minmax_element(ranks_on.begin(), ranks_on.end(),
                                                  [](auto a, auto b) { return a.second < b.second; });
  return {communicator_id,
          static_cast<int>(roster.size()),
          {static_cast<int>(ranks_on.size()), fewest->second, most->second}};
}

Tuning::Tuning(int ranks, const gpu::Device* device)
    : gpu_kind_(device != nullptr ? device->kind() : nullptr),
      buffer_bytes_(params::kBufferSize.given()),
      spin_microseconds_(params::kSpinMicroseconds.given()),
      timeout_seconds_(params::kTimeout.get()),
      warn_after_seconds_(params::kWarnAfter.get()),
      deterministic_(params::kDeterministic.get()),
      reads_in_place_(!params::kP2pDisable.get()),
      caches_(ranks > 1 && device == nullptr ? these_caches() : Caches()) {
  steering_.set(schedule::Decider::setting, schedule::Parameter::algorithm,
                params::kAlgorithm.text().value_or(""));
  steering_.set(schedule::Decider::setting, schedule::Parameter::protocol,
                params::kProtocol.text().value_or(""));
}

std::string Tuning::terms() const {
  return fmt::format("NCCL_BUFFSIZE={} WEFT_DETERMINISTIC={:d} WEFT_DEVICE={}",
                     buffer_bytes_ ? std::to_string(*buffer_bytes_) : "unset", deterministic_,
                     gpu_kind_ != nullptr ? gpu_kind_ : "host");
}

size_t Tuning::message_bytes(const schedule::Fabric& fabric, int most_ranks_on_a_machine,
                             size_t largest_net_payload) const {
  constexpr size_t kUnit = 1024;
  const size_t growth = fabric.networked && gpu_kind_ == nullptr ? growth_for_a_network(fabric) : 1;
  const size_t buffer = buffer_bytes_.value_or(params::kBufferSize.fallback() * growth /
                                               shrinking_among(most_ranks_on_a_machine));
  return std::min(buffer / schedule::kLinkDepth, std::max(largest_net_payload, kUnit)) / kUnit * kUnit;
}

host::Ledger::Options Tuning::engine_options(const bootstrap::Roster& roster, int rank,
                                             std::string communicator) const {
  std::vector<Placement> placements;
  std::unordered_map<uint64_t, int> ranks_on;
  int most_on_a_machine = 0;
  bool all_share_memory = true;
  uint64_t largest_net_payload = UINT64_MAX;
  auto checking = params::Checking::off;
  for (const bootstrap::Card& card : roster) {
    placements.push_back(card.placement);
    most_on_a_machine = std::max(most_on_a_machine, ++ranks_on[card.placement.host]);
    all_share_memory &= bootstrap::may_share_memory(card, roster.front());
    largest_net_payload = std::min(largest_net_payload, card.largest_net_payload);
    checking = std::clamp(static_cast<params::Checking>(card.checking), checking, params::Checking::always);
  }
  const std::vector<bool> crowded = crowded_ranks(placements);

  host::Ledger::Options options;
  options.fabric = {.ranks = static_cast<int>(roster.size()),
                    .machines = static_cast<int>(ranks_on.size()),
                    .networked = !all_share_memory,
                    .crowded = std::find(crowded.begin(), crowded.end(), true) != crowded.end(),
                    .deterministic = deterministic_,
                    .steering = steering_,
                    .seating = schedule::Seating::of(sites_of(roster))};
  options.fabric.message_bytes = message_bytes(options.fabric, most_on_a_machine, largest_net_payload);
  if (gpu_kind_ != nullptr) {
    options.fabric.crowded = false;  // Kernels need no cores.
    options.fabric.blocks = gpu::blocks_for_each_rank(roster, options.fabric.networked);
  }
  options.rank = rank;
  options.ranks = options.fabric.ranks;
  options.communicator = std::move(communicator);
  options.scratch_bytes = schedule::kScratchSlices * options.fabric.message_bytes;
  options.reads_in_place = reads_in_place_;
  options.crowded = crowded[rank];
  options.spin = std::chrono::microseconds(
      spin_microseconds_.value_or(crowded[rank] ? 0 : params::kSpinMicroseconds.fallback()));
  options.timeout = std::chrono::seconds(timeout_seconds_);
  options.warn_after = std::chrono::seconds(warn_after_seconds_);
  options.checking = checking;
  options.streaming_bytes = streaming_bytes(caches_, ranks_on[roster[rank].placement.host]);
  return options;
}

}  // namespace weft::comm
