#include "api/simulation.h"

#include <map>

namespace weft::api {
namespace {

static_assert(sizeof(ncclSimInfo_t) == 24 && offsetof(ncclSimInfo_t, magic) == 8 &&
              offsetof(ncclSimInfo_t, version) == 12 && offsetof(ncclSimInfo_t, estimatedTime) == 16);

// Of one rank. What it sends and what it receives travel at the same time.
struct Load {
  double collectives = 0;
  double outgoing = 0;
  double incoming = 0;
};

double transfer_microseconds(comm::Communicator& comm, size_t bytes) {
  const schedule::Fabric& fabric = comm.planner().chooser().fabric();
  const schedule::LinkFigures link = schedule::link_figures(fabric, fabric.networked);
  const int channels = std::max(1, schedule::usual_channels(fabric, bytes, schedule::Protocol::simple));
  return link.hop_microseconds + static_cast<double>(bytes) / (channels * link.gigabytes_per_second * 1e3);
}

double collective_microseconds(comm::Communicator& comm, const host::Call& call) {
  const host::Plan plan = comm.planner().plan(call);
  if (plan.shape.count == 0) return 0;
  return schedule::estimate_microseconds(comm.planner().chooser().fabric(), host::demand_of(call),
                                         plan.shape);
}

}  // namespace

void check_sim_info(const ncclSimInfo_t* info) {
  constexpr ncclSimInfo_t kBlank = NCCL_SIM_INFO_INITIALIZER;
  if (non_null(info, "simInfo")->size < sizeof kBlank)
    fail(ncclInvalidArgument, "simInfo->size is {}; start from NCCL_SIM_INFO_INITIALIZER", info->size);
  if (info->magic != kBlank.magic)
    fail(ncclInvalidArgument, "simInfo->magic is {:#x}; start from NCCL_SIM_INFO_INITIALIZER", info->magic);
}

double estimate_microseconds(std::span<const Request> requests, const OneSidedCalls& one_sided) {
  std::map<const host::OneSided*, Load> loads;
  for (const Request& request : requests) {
    const host::Call& call = request.call;
    Load& load = loads[&request.comm->one_sided()];
    if (!schedule::is_point_to_point(call.collective)) {
      load.collectives += collective_microseconds(*request.comm, call);
    } else {
      (call.collective == schedule::Collective::send ? load.outgoing : load.incoming) +=
          transfer_microseconds(*request.comm, call.bytes());
    }
  }
  for (const host::Transfer& transfer : one_sided.transfers) {
    const auto venue = std::find_if(one_sided.venues.begin(), one_sided.venues.end(),
                                    [&](const Venue& one) { return &one.comm->one_sided() == transfer.via; });
    Load& load = loads[transfer.via];
    (transfer.is_wait() ? load.incoming : load.outgoing) +=
        transfer_microseconds(*venue->comm, transfer.bytes);
  }
  double longest = 0;
  for (const auto& [rank, load] : loads)
    longest = std::max(longest, load.collectives + std::max(load.outgoing, load.incoming));
  return longest;
}

}  // namespace weft::api
