#include "gpu/seat.h"

#include <algorithm>
#include <map>

#include <weft/detail/per_process.hpp>
#include "base/log.h"
#include "bootstrap/secret.h"

namespace weft::gpu {
namespace {

// Process ids repeat across containers.
struct ProcessName {
  uint64_t number = bootstrap::first_word(bootstrap::random_secret());
};

bootstrap::GpuCard::Reach reach_of(const DeviceInfo& info) {
  using enum bootstrap::GpuCard::Reach;
  if (params::kP2pDisable.get()) return none;
  return info.is_insular ? same_gpu : any_gpu;
}

bool net_may_reach_devices() {
  const std::string level = params::kNetGdrLevel.text().value_or("SYS");
  return level != "0" && !same_word(level, "LOC");
}

}  // namespace

Seat::Seat(const Device& on, int ranks, int most_blocks) : device(on) {
  if (ranks > kMostRanks)
    fail(ncclInvalidArgument, "nranks {} is above {}, the most for a communicator on GPUs", ranks,
         kMostRanks);
  device.call("load the kernel", &Module::prepare, &info);
  lends_memory_to_net = !info.is_insular && net_may_reach_devices();
  card = {.process = per_process<ProcessName>().number,
          .bus = std::hash<std::string_view>()(info.bus_id),
          .number = device.number(),
          .resident_blocks = info.resident_blocks,
          .most_blocks = most_blocks,
          .reach = reach_of(info)};
  log::info(NCCL_INIT, "{} is {} ({}) at {}", device.name(), info.name, info.architecture, info.bus_id);
}

int blocks_for_each_rank(const bootstrap::Roster& roster, bool networked) {
  std::map<std::pair<uint64_t, uint64_t>, int> ranks_on;
  for (const bootstrap::Card& card : roster) ++ranks_on[{card.placement.host, card.gpu.bus}];
  // Over a network each has a connection of its own.
  int blocks = networked ? schedule::kMostChannels : kMostChannels;
  for (const bootstrap::Card& card : roster) {
    // Some room is left for the runtime's own kernels, and a rank that is alone leaves as much as it takes
    // to a second communicator.
    const int room = card.gpu.resident_blocks - card.gpu.resident_blocks / 8;
    const int sharing = std::max(2, ranks_on[{card.placement.host, card.gpu.bus}]);
    blocks = std::min({blocks, room / sharing, card.gpu.most_blocks});
  }
  return std::max(blocks, 1);
}

}  // namespace weft::gpu
