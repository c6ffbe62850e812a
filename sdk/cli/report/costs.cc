#include "report/costs.h"

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>

#include "report/statistics.h"

namespace weft::cli::report {

std::vector<Cost> find_costs(const Job& job) {
  struct Tally {
    Cost cost;
    std::vector<double> times, bandwidths;
  };
  std::map<std::tuple<const Collective*, int, int>, Tally> tallies;
  for (const Operation& operation : job.operations) {
    const Call& last = last_arrival(operation);
    const Collective* collective = last.collective;
    const int ranks = collective == kSendRecv ? 2 : job.communicators[last.communicator].size;
    uint64_t bytes = 0;  // The ranks of an AlltoAllv differ.
    Time ended = last.ended;
    for (const Call& call : operation) {
      bytes = std::max(bytes, call.bytes);
      ended = std::max(ended, call.ended);
    }
    Tally& tally =
        tallies[{collective, ranks, bytes == 0 ? -1 : static_cast<int>(std::bit_width(bytes - 1))}];
    Cost& cost = tally.cost;
    if (cost.operations++ == 0) cost = {collective, ranks, bytes, bytes, 1};
    cost.least_bytes = std::min(cost.least_bytes, bytes);
    cost.most_bytes = std::max(cost.most_bytes, bytes);
    if (!is_timed(operation)) continue;
    const auto mean = [&](Time time) {
      return static_cast<double>(time) / static_cast<double>(operation.size());
    };
    for (const Call& call : operation) {
      cost.spent.queueing += mean(call.began - call.issued);
      cost.spent.waiting += mean(call.waited_until(last.began));
      cost.spent.transfer += mean(call.ended - call.began - call.waited_until(last.began));
    }
    const auto time = static_cast<double>(ended - last.began);
    tally.times.push_back(time);
    tally.bandwidths.push_back(static_cast<double>(bytes) * collective->bus_factor(ranks) / time);
  }

  std::vector<Cost> costs;
  costs.reserve(tallies.size());
  for (auto& [key, tally] : tallies) {
    tally.cost.time = median(std::move(tally.times));
    tally.cost.bus_bandwidth = median(std::move(tally.bandwidths));
    costs.push_back(tally.cost);
  }
  return costs;
}

}  // namespace weft::cli::report
