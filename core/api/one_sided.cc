// Windows, and the calls for which a peer makes none.
#include <boost/container/small_vector.hpp>

#include "api/gpu_group.h"

using namespace weft;
using namespace weft::api;

namespace {

static_assert(sizeof(ncclWaitSignalDesc_t) == 16 && offsetof(ncclWaitSignalDesc_t, opCnt) == 0 &&
              offsetof(ncclWaitSignalDesc_t, peer) == 4 && offsetof(ncclWaitSignalDesc_t, sigIdx) == 8 &&
              offsetof(ncclWaitSignalDesc_t, ctx) == 12);

Venue venue_of(ncclComm_t comm, void* stream) {
  Venue venue(initialized(comm));
  if (const gpu::Device* device = venue.comm->device()) {
    venue.gpu_stream = checked_gpu_stream(*device, stream);
  } else if (stream != nullptr) {
    venue.stream = live_stream(stream);
  }
  return venue;
}

host::Transfer transfer_with(comm::Communicator& comm, int peer, int signal_index, int context,
                             unsigned flags) {
  if (peer < 0 || peer >= comm.size())
    fail(ncclInvalidArgument, "peer {} is not a rank of the {} in this communicator", peer, comm.size());
  if (signal_index != 0) fail(ncclInvalidArgument, "sigIdx {} must be 0", signal_index);
  if (context != 0) fail(ncclInvalidArgument, "ctx {} must be 0", context);
  if (flags != 0) fail(ncclInvalidArgument, "flags {:#x} must be 0", flags);
  return {&comm.one_sided(), peer};
}

std::shared_ptr<host::Window> window_of(comm::Communicator& comm, ncclWindow_t handle, const char* name) {
  return comm.one_sided().windows().find(reinterpret_cast<uintptr_t>(handle), name);
}

}  // namespace

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buff, size_t size, ncclWindow_t* win,
                                    int winFlags) {
  return c_boundary([&] {
    Comms::Ref ref = initialized(comm);
    *non_null(win, "win") = nullptr;
    non_null(buff, "buff");
    if (size == 0 || size > PTRDIFF_MAX)
      fail(ncclInvalidArgument, "size {} is outside 1 to {}", size, PTRDIFF_MAX);
    if ((winFlags & ~(NCCL_WIN_COLL_SYMMETRIC | NCCL_WIN_STRICT_ORDERING)) != 0)
      fail(ncclInvalidArgument, "winFlags {:#x} has bits that are no NCCL_WIN_ flags", winFlags);
    if (const gpu::Device* device = ref->device()) device->expect_reachable(buff, "buff");
    comm::Chore chore = comm::Chore::register_window(*ref, static_cast<std::byte*>(buff), size, win);
    return submit(ChoreCall{std::move(ref), std::move(chore)});
  });
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win) {
  return c_boundary([&] {
    const Comms::Ref ref = initialized(comm);
    if (win == nullptr) return;
    const std::shared_ptr<host::Window> window = window_of(*ref, win, "win");
    ref->one_sided().withdraw(*window);
    ref->remove_region(window->region);
  });
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t win, void** outUserPtr) {
  return c_boundary(
      [&] { *non_null(outUserPtr, "outUserPtr") = window_of(*initialized(comm), win, "win")->first; });
}

ncclResult_t ncclPutSignal(const void* localbuff, size_t count, ncclDataType_t datatype, int peer,
                           ncclWindow_t peerWin, size_t peerWinOffset, int sigIdx, int ctx,
                           unsigned int flags, ncclComm_t comm, void* stream) {
  return c_boundary([=, type = static_cast<int>(datatype)] {
    Venue venue = venue_of(comm, stream);
    host::Transfer put = transfer_with(*venue.comm, peer, sigIdx, ctx, flags);
    const ElementType& element = kElementTypes[checked_type(type)];
    put.window = window_of(*venue.comm, peerWin, "peerWin");
    const uint64_t size = put.window->sizes[peer];
    if (peerWinOffset > size || count > (size - peerWinOffset) / element.bytes) {
      fail(ncclInvalidArgument,
           "count {} of {} at peerWinOffset {} ends past the {} bytes of rank {}'s window", count,
           element.name, peerWinOffset, size, peer);
    }
    if (count > 0 && localbuff == nullptr)
      fail(ncclInvalidArgument, "localbuff is NULL, but count is {}", count);
    if (const gpu::Device* device = venue.comm->device(); device != nullptr && count > 0)
      device->expect_reachable(localbuff, "localbuff");
    put.source = static_cast<const std::byte*>(localbuff);
    put.bytes = count * element.bytes;
    put.offset = peerWinOffset;
    return submit(std::move(venue), {&put, 1});
  });
}

ncclResult_t ncclSignal(int peer, int sigIdx, int ctx, unsigned int flags, ncclComm_t comm, void* stream) {
  return c_boundary([&] {
    Venue venue = venue_of(comm, stream);
    host::Transfer signal = transfer_with(*venue.comm, peer, sigIdx, ctx, flags);
    return submit(std::move(venue), {&signal, 1});
  });
}

ncclResult_t ncclWaitSignal(int nDesc, ncclWaitSignalDesc_t* signalDescs, ncclComm_t comm, void* stream) {
  return c_boundary([&] {
    Venue venue = venue_of(comm, stream);
    if (nDesc < 1) fail(ncclInvalidArgument, "nDesc {} is less than 1", nDesc);
    boost::container::small_vector<host::Transfer, 8> waits;
    for (const ncclWaitSignalDesc_t& wanted : std::span(non_null(signalDescs, "signalDescs"), nDesc)) {
      try {
        if (wanted.opCnt < 1) fail(ncclInvalidArgument, "opCnt {} is less than 1", wanted.opCnt);
        waits.push_back(transfer_with(*venue.comm, wanted.peer, wanted.sigIdx, wanted.ctx, 0));
      } catch (const Error& error) {
        fail(error.code(), "signalDescs[{}].{}", waits.size(), error.what());
      }
      waits.back().awaited = wanted.opCnt;
    }
    return submit(std::move(venue), {waits.data(), waits.size()});
  });
}
