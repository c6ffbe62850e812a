// What the exports that make and end communicators share.
#pragma once

#include "api/group.h"

namespace weft::api {

void check_size(int ranks, const char* name);

// `name` is the argument's.
bootstrap::JobId job_of(const ncclUniqueId& id, std::string_view name);

// Gives the communicator a handle, and writes that for any thread to read.
Joining publish(comm::CommunicatorPtr comm, ncclComm_t* handle);

// The handle is written at once, so that another thread can abort the init. Without a device's number, a
// communicator on GPUs takes the thread's current one.
Joining begin_init(ncclComm_t* handle, const bootstrap::JobId& id, int ranks, int rank, comm::Config config,
                   std::optional<int> device = std::nullopt,
                   std::optional<params::DeviceKind> kind = std::nullopt);

// For a communicator whose waits have been ended, so that other callers are on their way out. Afterwards no
// buffer is touched. One that is held up elsewhere is not waited for: it touches nothing more.
void await_other_callers(const Comms::Ref& comm);

}  // namespace weft::api
