// What every export shares: the exception boundary, and the checks of handles and pointers.
#pragma once

#include <weft.h>

#include <type_traits>

#include "base/handle_table.h"
#include "comm/communicator.h"
#include "host/stream.h"

namespace weft::api {

using Comms = HandleTable<comm::Communicator, comm::CommunicatorPtr>;
using Streams = HandleTable<host::Stream>;

// Reports the exception in flight. Inside a group, the outermost end returns it again.
ncclResult_t report_current_error() noexcept;

template <typename Body>
ncclResult_t c_boundary(Body body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return ncclSuccess;
    } else {
      return body();
    }
  } catch (...) {
    return report_current_error();
  }
}

template <typename T>
T* non_null(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ncclInvalidArgument, "{} is NULL", name);
  return pointer;
}

inline Comms::Ref live(ncclComm_t comm) {
  Comms::Ref ref = Comms::find(reinterpret_cast<uintptr_t>(non_null(comm, "comm")));
  if (!ref)
    fail(ncclInvalidArgument, "comm {} has been destroyed, or is no communicator of this process",
         static_cast<void*>(comm));
  return ref;
}

inline Comms::Ref initialized(ncclComm_t comm) {
  Comms::Ref ref = live(comm);
  ref->expect_initialized();
  return ref;
}

inline Streams::Ref live_stream(void* stream) {
  Streams::Ref ref = Streams::find(reinterpret_cast<uintptr_t>(non_null(stream, "stream")));
  if (!ref)
    fail(ncclInvalidArgument, "stream {} has been destroyed, or is not from weftStreamCreate", stream);
  return ref;
}

// Takes the caller's enumerators as numbers, which is all that they may turn out to be.
inline ncclDataType_t checked_type(int datatype) {
  if (datatype < 0 || datatype >= ncclNumTypes)
    fail(ncclInvalidArgument, "datatype {} is no ncclDataType_t", datatype);
  return static_cast<ncclDataType_t>(datatype);
}

}  // namespace weft::api
