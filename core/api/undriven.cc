#include "api/undriven.h"

#include "api/boundary.h"

using namespace weft;
using namespace weft::api;

namespace {

ncclResult_t refuse_undriven(const char* part, const char* function) {
  return c_boundary(
      [&] { fail(ncclInvalidUsage, "{} is not supported: Weft does not drive {}", function, part); });
}

ncclResult_t no_msccl(const char* function = __builtin_FUNCTION()) {
  return refuse_undriven("MSCCL programs", function);
}

ncclResult_t no_device_api(const char* function = __builtin_FUNCTION()) {
  return refuse_undriven("NCCL's device API", function);
}

// For those that return no result. ncclGetLastError has the text.
template <typename Answer>
Answer no_device_api(Answer none, const char* function = __builtin_FUNCTION()) {
  no_device_api(function);
  return none;
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter): none is read.
ncclResult_t mscclLoadAlgo(const char*, mscclAlgoHandle_t*, int) { return no_msccl(); }
ncclResult_t mscclUnloadAlgo(mscclAlgoHandle_t) { return no_msccl(); }
ncclResult_t mscclRunAlgo(const void*, const size_t*, const size_t*, void*, const size_t*, const size_t*,
                          size_t, ncclDataType_t, int, int, ncclRedOp_t, mscclAlgoHandle_t, ncclComm_t,
                          void*) {
  return no_msccl();
}

ncclResult_t ncclCommQueryProperties(ncclComm_t, void*) { return no_device_api(); }
ncclResult_t ncclDevCommCreate(ncclComm_t, const void*, void*) { return no_device_api(); }
ncclResult_t ncclDevCommDestroy(ncclComm_t, const void*) { return no_device_api(); }
ncclResult_t ncclGetLsaDevicePointer(ncclWindow_t, size_t, int, void**) { return no_device_api(); }
ncclResult_t ncclGetLsaMultimemDevicePointer(ncclWindow_t, size_t, void**) { return no_device_api(); }
ncclResult_t ncclGetMultimemDevicePointer(ncclWindow_t, size_t, void*, void**) { return no_device_api(); }
ncclResult_t ncclGetPeerDevicePointer(ncclWindow_t, size_t, int, void**) { return no_device_api(); }
ncclResult_t ncclGinBarrierCreateRequirement(ncclComm_t, ncclTeam, int, void*, void*) {
  return no_device_api();
}
ncclResult_t ncclGinInboxA2ACreateRequirement(ncclTeam, int, int, void*, void*) { return no_device_api(); }
ncclResult_t ncclGinOutboxCreateRequirement(int, int, void*, void*) { return no_device_api(); }
ncclResult_t ncclLLA2ACreateRequirement(int, int, void*, void*) { return no_device_api(); }
ncclResult_t ncclLsaBarrierCreateRequirement(ncclTeam, int, void*, void*) { return no_device_api(); }
ncclResult_t ncclGetCftDeviceLeInfo(ncclWindow_t, size_t, int, ncclTeam, void*, size_t*) {
  return no_device_api();
}
ncclResult_t ncclGetMultimemDeviceLeInfo(ncclWindow_t, size_t, void*, size_t*) { return no_device_api(); }
ncclResult_t ncclGetPeerDeviceLeInfo(ncclWindow_t, size_t, int, void*, size_t*) { return no_device_api(); }
ncclTeam ncclTeamCft(ncclComm_t, int) { return no_device_api(ncclTeam{}); }
ncclTeam ncclTeamCftMultimem(ncclComm_t) { return no_device_api(ncclTeam{}); }
ncclTeam ncclTeamLsa(ncclComm_t) { return no_device_api(ncclTeam{}); }
ncclTeam ncclTeamRail(ncclComm_t) { return no_device_api(ncclTeam{}); }
ncclTeam ncclTeamWorld(ncclComm_t) { return no_device_api(ncclTeam{}); }
int ncclLLA2ACalcSlots(int, int) { return no_device_api(-1); }
int ncclTeamRankToLsa(ncclComm_t, ncclTeam, int) { return no_device_api(-1); }
int ncclTeamRankToWorld(ncclComm_t, ncclTeam, int) { return no_device_api(-1); }

ncclResult_t ncclSetEncryption(const void*) { return refuse_undriven("encrypted sockets", __func__); }
// NOLINTEND(readability-named-parameter)
