// Steering a communicator's schedules, and asking about them.
#include <cstring>

#include "api/boundary.h"
#include "base/per_thread.h"
#include "host/explanation.h"

using namespace weft;
using namespace weft::api;

static_assert(weftDecidedByModel == static_cast<int>(schedule::Decider::model) &&
              weftDecidedByTuner == static_cast<int>(schedule::Decider::tuner) &&
              weftDecidedBySetting == static_cast<int>(schedule::Decider::setting) &&
              weftDecidedByApi == static_cast<int>(schedule::Decider::api));

ncclResult_t weftCommSetSchedule(ncclComm_t comm, const char* parameter, const char* value) {
  return c_boundary([&] {
    const Comms::Ref ref = initialized(comm);
    ref->planner().steer(schedule::parameter_named(non_null(parameter, "parameter")),
                         value != nullptr ? value : "");
  });
}

ncclResult_t weftCommGetSchedule(ncclComm_t comm, const char* collective, size_t count,
                                 ncclDataType_t datatype, weftSchedule_t* result) {
  return c_boundary([=, type = static_cast<int>(datatype)] {
    const Comms::Ref ref = initialized(comm);
    if (non_null(result, "result")->size < sizeof(weftSchedule_t))
      fail(ncclInvalidArgument, "result->size is {}; start from WEFT_SCHEDULE_INITIALIZER", result->size);
    host::Call call(schedule::collective_named(non_null(collective, "collective")), nullptr, nullptr, count,
                    checked_type(type), 0);
    if (call.collective == schedule::Collective::barrier)
      call = {call.collective, nullptr, nullptr, 1, ncclUint8, 0};
    const size_t most = PTRDIFF_MAX / kElementTypes[call.type].bytes / ref->size();
    if (call.count == 0 || call.count > most)
      fail(ncclInvalidArgument, "count {} is outside 1 to {}; an empty call has no schedule", count, most);

    const schedule::Demand demand = host::demand_of(call);
    auto& kept = per_thread<host::Explanation>();
    kept = host::explain(ref->planner().chooser(), demand);
    *result = {.size = result->size,
               .algorithm = name(kept.shape.algorithm),
               .protocol = name(kept.shape.protocol),
               .channels = kept.shape.channels,
               .decidedBy = static_cast<weftDecider_t>(kept.decider),
               .chunkBytes = kept.shape.slice * demand.element_bytes,
               .microseconds = kept.microseconds,
               .explanation = kept.text.c_str()};
  });
}
