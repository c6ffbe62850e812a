// What programs declare through NCCL's own headers, such as the host's side of its device API. Weft exports
// these so that the programs load, and refuses each call.
#pragma once

#include <nccl.h>

extern "C" {
#pragma GCC visibility push(default)

// NOLINTBEGIN(readability-identifier-naming): the names are NCCL's.
struct ncclTeam {
  int nRanks, rank, stride;
};

ncclResult_t ncclCommQueryProperties(ncclComm_t comm, void* properties);
ncclResult_t ncclDevCommCreate(ncclComm_t comm, const void* requirements, void* device_comm);
ncclResult_t ncclDevCommDestroy(ncclComm_t comm, const void* device_comm);
ncclResult_t ncclGetLsaDevicePointer(ncclWindow_t window, size_t offset, int rank, void** pointer);
ncclResult_t ncclGetLsaMultimemDevicePointer(ncclWindow_t window, size_t offset, void** pointer);
ncclResult_t ncclGetMultimemDevicePointer(ncclWindow_t window, size_t offset, void* multimem, void** pointer);
ncclResult_t ncclGetPeerDevicePointer(ncclWindow_t window, size_t offset, int peer, void** pointer);
ncclResult_t ncclGinBarrierCreateRequirement(ncclComm_t comm, ncclTeam team, int barriers, void* handle,
                                             void* requirement);
ncclResult_t ncclGinInboxA2ACreateRequirement(ncclTeam team, int blocks, int size_log2, void* handle,
                                              void* requirement);
ncclResult_t ncclGinOutboxCreateRequirement(int blocks, int size_log2, void* handle, void* requirement);
ncclResult_t ncclLLA2ACreateRequirement(int blocks, int slots, void* handle, void* requirement);
ncclResult_t ncclLsaBarrierCreateRequirement(ncclTeam team, int barriers, void* handle, void* requirement);
ncclResult_t ncclGetCftDeviceLeInfo(ncclWindow_t window, size_t offset, int peer, ncclTeam team, void* id,
                                    size_t* at);
ncclResult_t ncclGetMultimemDeviceLeInfo(ncclWindow_t window, size_t offset, void* id, size_t* at);
ncclResult_t ncclGetPeerDeviceLeInfo(ncclWindow_t window, size_t offset, int peer, void* id, size_t* at);
ncclTeam ncclTeamCft(ncclComm_t comm, int mode);
ncclTeam ncclTeamCftMultimem(ncclComm_t comm);
ncclTeam ncclTeamLsa(ncclComm_t comm);
ncclTeam ncclTeamRail(ncclComm_t comm);
ncclTeam ncclTeamWorld(ncclComm_t comm);
int ncclLLA2ACalcSlots(int elements, int element_bytes);
int ncclTeamRankToLsa(ncclComm_t comm, ncclTeam team, int rank);
int ncclTeamRankToWorld(ncclComm_t comm, ncclTeam team, int rank);

// Of NCCL 2.32.
ncclResult_t ncclSetEncryption(const void* config);
// NOLINTEND(readability-identifier-naming)

#pragma GCC visibility pop
}
