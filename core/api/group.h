// Runs calls at once, or holds them for the end of the calling thread's group.
#pragma once

#include <span>

#include "api/boundary.h"
#include "comm/chore.h"
#include "host/call.h"
#include "host/trace.h"

namespace weft::api {

// Where a call is to run.
struct Venue {
  explicit Venue(Comms::Ref on) : comm(std::move(on)) {}
  Comms::Ref comm;
  Streams::Ref stream;  // Empty for the null stream, and on a GPU.
  gpu::Stream gpu_stream = nullptr;
};

struct Request : Venue {
  // Not an aggregate, which GCC would first clear with a slow string instruction.
  Request(Comms::Ref on, schedule::Collective collective, const void* input, void* output, size_t count,
          ncclDataType_t type, int root)
      : Venue(std::move(on)), call(collective, input, output, count, type, root) {}

  host::CallExtras& add_extras() {
    extras = std::make_unique<host::CallExtras>();
    call.extras = extras.get();
    return *extras;
  }

  host::Call call;
  std::unique_ptr<host::CallExtras> extras;
  std::unique_ptr<host::CallTrace> trace;
  bool matched = false;  // For a receive from oneself: its send has been found.
  bool done = false;     // As a short transfer.
};

ncclResult_t submit(Request&& request);

// A group's puts, signals and waits.
struct OneSidedCalls {
  std::vector<Venue> venues;  // Of each call.
  std::vector<host::Transfer> transfers;
  std::vector<std::unique_ptr<host::CallReport>> reports;
};

// Takes the transfers of one call.
ncclResult_t submit(Venue venue, std::span<host::Transfer> transfers);

// A group runs these after it has launched its other calls.
struct ChoreCall {
  Comms::Ref comm;
  comm::Chore chore;
};

ncclResult_t submit(ChoreCall call);

// A communicator that has begun to join. If that fails, the caller's handle is made null again.
struct Joining {
  Comms::Ref comm;
  ncclComm_t* handle;
};

ncclResult_t submit(Joining joining);

// A split or a shrink. It begins at the group's end, and writes the caller's handle when the child is made.
struct Dividing {
  Comms::Ref parent;
  comm::Offspring::Order order;
};

ncclResult_t submit(Dividing dividing);

void release_all(std::span<const Joining> joining);

// Waits for all of them. If one fails, it releases them all and throws.
void await_all(std::span<const Joining> joining);

}  // namespace weft::api
