#include "api/call_config.h"

#include <cstring>

namespace weft::api {
namespace {

static_assert(sizeof(ncclCollConfig_t) == 64 && offsetof(ncclCollConfig_t, ext) == 16 &&
              offsetof(ncclCollConfig_t, minCTAs) == 24 && offsetof(ncclCollConfig_t, maxCTAs) == 28 &&
              offsetof(ncclCollConfig_t, nvlsCTAs) == 32 &&
              offsetof(ncclCollConfig_t, cgaClusterSize) == 36 &&
              offsetof(ncclCollConfig_t, algSelection) == 40 &&
              offsetof(ncclCollConfig_t, forceAlgSelection) == 48 &&
              offsetof(ncclCollConfig_t, CTAPolicy) == 52 &&
              offsetof(ncclCollConfig_t, userProfilerTag) == 56);
static_assert(sizeof(ncclConfigExt_t) == 24 && offsetof(ncclConfigExt_t, key.vendorId) == 8 &&
              offsetof(ncclConfigExt_t, key.optionId) == 12 && offsetof(ncclConfigExt_t, val) == 16);

// NCCL 2.32 appends an event to record. Streams that wait for it would run too early if it were ignored.
void refuse_launch_event(const ncclCollConfig_t* config) {
  constexpr unsigned kSince = 23200;
  void* event = nullptr;
  if (config->version >= kSince && config->size >= sizeof *config + sizeof event)
    std::memcpy(&event, config + 1, sizeof event);
  if (event != nullptr) fail(ncclInvalidUsage, "config->launchCompletionEvent is not supported");
}

void check_config(const ncclCollConfig_t* config) {
  if (config->size < sizeof *config)
    fail(ncclInvalidArgument, "config->size is {}; start from NCCL_COLLCONFIG_INITIALIZER", config->size);
  if (config->magic != NCCL_API_MAGIC)
    fail(ncclInvalidArgument, "config->magic is {:#x}; start from NCCL_COLLCONFIG_INITIALIZER",
         config->magic);
  if (config->forceAlgSelection != 0 && config->forceAlgSelection != 1)
    fail(ncclInvalidArgument, "config->forceAlgSelection {} is neither 0 nor 1", config->forceAlgSelection);
  constexpr int kPolicies = NCCL_CTA_POLICY_EFFICIENCY | NCCL_CTA_POLICY_ZERO;
  if (config->CTAPolicy != NCCL_CONFIG_UNDEF_INT && (config->CTAPolicy & ~kPolicies) != 0)
    fail(ncclInvalidArgument, "config->CTAPolicy {} is outside 0 to {}", config->CTAPolicy, kPolicies);
  refuse_launch_event(config);
}

// As in NCCL, it gives way to whatever steers the whole communicator.
schedule::Selection selection_for(const host::Call& call, const schedule::Fabric& fabric, const char* text) {
  schedule::Demand demand = host::demand_of(call);
  demand.selection = schedule::Selection::read(text);
  if (fabric.ranks == 1 || call.count == 0 ||
      fabric.steering.wish(call.collective, schedule::Parameter::algorithm) ||
      fabric.steering.wish(call.collective, schedule::Parameter::protocol)) {
    return {};
  }
  for (const schedule::Algorithm algorithm : schedule::kAlgorithms) {
    for (const schedule::Protocol protocol : schedule::kProtocols) {
      if (schedule::shape_for(fabric, demand, algorithm, protocol)) return demand.selection;
    }
  }
  fail(ncclInvalidArgument, "it leaves nothing that can run {}{}", name(call.collective),
       fabric.deterministic ? " under WEFT_DETERMINISTIC=1" : "");
}

}  // namespace

void configure(Request& request, const ncclCollConfig_t* config) {
  check_config(config);
  host::CallExtras& extras = request.add_extras();
  extras.profiler_tag = config->userProfilerTag;
  // NCCL ignores bounds that are out of range.
  if (config->minCTAs > 0 && config->minCTAs <= schedule::kMostBlocks) extras.least_blocks = config->minCTAs;
  if (config->maxCTAs > 0) extras.most_blocks = config->maxCTAs;
  if (config->algSelection == nullptr) return;
  const schedule::Fabric& fabric = request.comm->planner().chooser().fabric();
  try {
    extras.selection = selection_for(request.call, fabric, config->algSelection);
  } catch (const Error& error) {
    if (config->forceAlgSelection != 0)
      fail(ncclInvalidArgument, "config->algSelection '{:.200}': {}", config->algSelection, error.what());
    log::info(NCCL_TUNING, "config->algSelection '{:.200}' is ignored: {}", config->algSelection,
              error.what());
  }
}

}  // namespace weft::api
